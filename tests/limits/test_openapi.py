"""Schemathesis makes up calls from the served OpenAPI description, valid and not."""

import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import checks
from schemathesis.specs.openapi import checks as openapi

from tests.harness.deployment import TOKEN

CHECKS = [
    checks.not_a_server_error,
    openapi.status_code_conformance,
    openapi.content_type_conformance,
    openapi.response_schema_conformance,
]


def test_every_route_answers_as_described_and_never_with_a_server_error(site):
    operations = schemathesis.openapi.from_url(f"{site.app.url}/openapi.json").get_all_operations()
    for operation in (result.ok() for result in operations):

        @settings(max_examples=8)
        @given(
            st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))
        )
        def call(case):
            case.call_and_validate(headers={"Authorization": f"Bearer {TOKEN}"}, checks=CHECKS)

        call()


def test_every_described_route_but_the_probes_needs_the_token(site):
    for path, methods in site.app.api.get("/openapi.json").json()["paths"].items():
        for method in methods:
            response = site.app.api.request(method, path, headers={"Authorization": "Bearer wrong"})
            assert response.status_code == (200 if path in ("/healthz", "/readyz") else 401), path
