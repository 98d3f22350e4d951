"""Puts the engine in the wheel, if ENSUE_WHEEL_BINARY names one. Without it, the package looks on PATH."""

import os
import sysconfig
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EngineHook(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if binary := os.environ.get("ENSUE_WHEEL_BINARY"):
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(tag=f"py3-none-{platform}", pure_python=False)
            build_data["force_include"][binary] = "ensue/bin/ensue"
