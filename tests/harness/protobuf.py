"""The messages of the CacheService in protobuf. It shares no schema with the server."""

# Method: (the request's field numbers, the reply's field numbers).
_FIELDS = {
    "CreateCacheEntry": (
        {"key": 2, "version": 3},
        {1: "ok", 2: "signed_upload_url", 3: "message"},
    ),
    "FinalizeCacheEntryUpload": (
        {"key": 2, "size_bytes": 3, "version": 4},
        {1: "ok", 2: "entry_id", 3: "message"},
    ),
    "GetCacheEntryDownloadURL": (
        {"key": 2, "restore_keys": 3, "version": 4},
        {1: "ok", 2: "signed_download_url", 3: "matched_key"},
    ),
}
_VARINT, _LENGTH_DELIMITED = 0, 2


def _varint(number: int) -> bytes:
    number %= 1 << 64
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def encode_field(number: int, value: int | str | bytes | list) -> bytes:
    if isinstance(value, list):
        return b"".join(encode_field(number, item) for item in value)
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(data)) + data


def encode_request(method: str, message: dict) -> bytes:
    numbers = _FIELDS[method][0]
    return b"".join(encode_field(numbers[name], value) for name, value in message.items())


def _read_varint(stream) -> int:
    byte = next(stream)
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(stream) << 7


def decode_reply(method: str, body: bytes) -> dict:
    names = _FIELDS[method][1]
    stream, message = iter(body), {}
    for tag in stream:
        value = _read_varint(stream)
        if tag & 7 == _LENGTH_DELIMITED:
            value = bytes(next(stream) for _ in range(value)).decode()
        message[names[tag >> 3]] = value
    return message
