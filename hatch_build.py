"""Bundles the report's chart library at install time, which saves every run two seconds."""

from pathlib import Path

import vl_convert
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLE = "src/attncast/report/vega.js"
CREDIT = "/* Vega, Vega-Lite and Vega-Embed: (c) University of Washington Interactive Data Lab, BSD-3-Clause. */\n"


class BundleVega(BuildHookInterface):
    def initialize(self, version, build_data):
        Path(self.root, BUNDLE).write_text(CREDIT + vl_convert.javascript_bundle(), "utf-8")
        build_data["artifacts"].append(BUNDLE)
