from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    result: Literal["ok", "failed", "unknown"]
    detail: str
    remedy: str = ""
