"""JSON as the page carries it: gzipped, in base64. Users' text can then end no element."""

import base64
import gzip
import json
from typing import Any


def packed(content: Any) -> str:
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
