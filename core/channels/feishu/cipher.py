"""The encryption of webhook bodies."""

from base64 import b64decode
from hashlib import sha256

from core.errors import needs_extra

with needs_extra("feishu"):
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7


def decrypt(key: str, encrypted: str) -> bytes:
    """Raises `ValueError` if it was not made with this key."""
    data = b64decode(encrypted)
    decryptor = Cipher(algorithms.AES(sha256(key.encode()).digest()), modes.CBC(data[:16])).decryptor()
    unpadder = PKCS7(128).unpadder()
    return unpadder.update(decryptor.update(data[16:]) + decryptor.finalize()) + unpadder.finalize()
