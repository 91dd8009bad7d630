"""What all settings share."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, SecretStr, StringConstraints


class Section(BaseModel):
    """A table of a TOML file. Unknown keys are errors, and ids may be typed without quotes."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True
    )


def _http_url(text: str) -> str:
    HttpUrl(text)
    return text.strip().rstrip("/")


def _filled(secret: SecretStr) -> SecretStr:
    if not (text := secret.get_secret_value().strip()):
        raise ValueError("must not be empty")
    return SecretStr(text)


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
Url = Annotated[str, AfterValidator(_http_url)]
Secret = Annotated[SecretStr, AfterValidator(_filled)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Days = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Command = Annotated[tuple[str, ...], Field(min_length=1)]
