"""A tiny project for each build tool, set up as docs/build-tools.md says.

Each build starts from a new checkout with no local cache. Its one task copies $STAMP to its output,
and no tool counts that as an input. So the output tells which build really ran the task.
"""

import json
import os
import re
import shutil
from pathlib import Path

from harness.offline import run_offline
from harness.server import Server
from harness.tools import PROJECT_ROOT, TOOLS_FOLDER, MissingToolError, find_tool

_NODE_MODULES = TOOLS_FOLDER / "build-tools/node_modules"
# The padding takes each output past what the database keeps.
_TASK = "mkdir -p out && cat $STAMP_FILE > out/stamp && head -c 99999 /dev/urandom > out/padding"
# Bazel would fetch these from its registry, though the project uses none.
_BAZEL_MODULES = [
    "apple_support",
    "buildozer",
    "platforms",
    "protobuf",
    "rules_cc",
    "rules_java",
    "rules_license",
    "rules_python",
    "rules_shell",
    "zlib",
]


def _node_program(name: str) -> Path:
    if not (_NODE_MODULES / ".bin" / name).exists():
        raise MissingToolError(f"{name} is not installed; see the output of tests/run")
    return _NODE_MODULES / ".bin" / name


class Project:
    tool: str
    outputs = "out"

    def __init__(self, server: Server, folder: Path):
        self.server = server
        self.url = f"{server.url}/tools/{self.tool}"
        self.home = folder
        self.checkout = folder / "checkout"
        self.stamp_file = folder / "stamp"
        self.task = _TASK.replace("$STAMP_FILE", str(self.stamp_file))

    def build(self, token: str, stamp: str, source: str = "1") -> str:
        """Returns the stamp in the output. Builds with equal `source` have equal inputs."""
        return self.build_with(self.set_up_cache(token), stamp, source)

    def build_with(self, cache_variables: dict[str, str], stamp: str, source: str = "1") -> str:
        shutil.rmtree(self.checkout, ignore_errors=True)
        self.checkout.mkdir()
        self.stamp_file.write_text(stamp)
        for name, content in (self.files() | {"source.h": f"int v{source};\n"}).items():
            path = self.checkout / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.checkout / ".home")}
        environment |= self.variables() | cache_variables
        print(run_offline(self.command(), self.server.port, self.checkout, environment))
        return self.read_stamp()

    def read_stamp(self) -> str:
        return self.read_outputs()["stamp"].decode()

    def read_outputs(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (self.checkout / self.outputs).iterdir()}

    def set_up_cache(self, token: str) -> dict[str, str]:
        """Returns the variables that point the tool at the server."""
        raise NotImplementedError

    def files(self) -> dict:
        raise NotImplementedError

    def variables(self) -> dict[str, str]:
        raise NotImplementedError

    def command(self) -> list:
        raise NotImplementedError


class Turbo(Project):
    tool = "turbo"
    outputs = "app/out"

    def set_up_cache(self, token):
        return {"TURBO_API": self.url, "TURBO_TOKEN": token, "TURBO_TEAM": "any"}

    def files(self):
        task = {"inputs": ["package.json"], "outputs": ["out/**"]}
        return {
            "package.json": {"name": "root", "packageManager": "npm@10.0.0", "workspaces": ["app"]},
            "package-lock.json": {"lockfileVersion": 3, "packages": {}},
            "turbo.json": {
                "globalDependencies": ["source.h"],
                "remoteCache": {"signature": True},
                "tasks": {"build": task},
            },
            "app/package.json": {"name": "app", "scripts": {"build": self.task}},
        }

    def variables(self):
        return {
            "TURBO_REMOTE_CACHE_SIGNATURE_KEY": "a key that is long enough to sign artifacts",
            "TURBO_TELEMETRY_DISABLED": "1",
            "TURBO_NO_UPDATE_NOTIFIER": "1",
        }

    def command(self):
        return [_node_program("turbo"), "run", "build"]


class Nx(Project):
    tool = "nx"

    def set_up_cache(self, token):
        return {
            "NX_SELF_HOSTED_REMOTE_CACHE_SERVER": self.url,
            "NX_SELF_HOSTED_REMOTE_CACHE_ACCESS_TOKEN": token,
        }

    def files(self):
        build = {"command": self.task, "cache": True, "outputs": ["{workspaceRoot}/out"]}
        build["inputs"] = ["{workspaceRoot}/source.h"]
        (self.checkout / "node_modules").symlink_to(_NODE_MODULES)
        return {
            "package.json": {"name": "root"},
            "nx.json": {"analytics": False, "neverConnectToCloud": True},
            "app/project.json": {"name": "app", "targets": {"build": build}},
        }

    def variables(self):
        return {"NX_DAEMON": "false", "NX_ISOLATE_PLUGINS": "false", "CI": "true"}

    def command(self):
        return [_node_program("nx"), "run", "app:build"]


class Ccache(Project):
    """The stamp is a macro that only the compiler's wrapper knows of."""

    tool = "ccache"

    def set_up_cache(self, token):
        return {"CCACHE_REMOTE_STORAGE": f"{self.url}|bearer-token={token}"}

    def files(self):
        define = f'-DSTAMP="\\"<$(cat {self.stamp_file})>\\""'
        compiler = self.home / "gcc"
        preprocess = 'case " $* " in *" -E "*) exec gcc "$@";; esac'
        compiler.write_text(f'#!/bin/sh\n{preprocess}\nexec gcc {define} "$@"\n')
        compiler.chmod(0o755)
        return {"main.c": '#include "source.h"\nchar stamp[] = STAMP;\n'}

    def variables(self):
        return {
            "CCACHE_COMPILERCHECK": "content",
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        }

    def command(self):
        return [find_tool("ccache-client"), self.home / "gcc", "-c", "main.c", "-o", "main.o"]

    def read_stamp(self):
        return re.search(rb"<([\w ]+)>\0", self.read_outputs()["main.o"])[1].decode()

    def read_outputs(self):
        return {"main.o": (self.checkout / "main.o").read_bytes()}


class Gradle(Project):
    tool = "gradle"

    def set_up_cache(self, token):
        manual = (PROJECT_ROOT / "docs/build-tools.md").read_text()
        script = self.home / "gradle/init.d/cache.gradle"
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(re.search(r"```groovy\n(.*?)```", manual, re.S)[1])
        return {"ACTIONS_CACHED_GRADLE_URL": f"{self.url}/", "ACTIONS_CACHED_TOKEN": token}

    def files(self):
        # The rest of its home holds compiled scripts, which take most of a first build's time.
        shutil.rmtree(self.home / "gradle/caches/build-cache-1", ignore_errors=True)
        return {
            "gradle.properties": "org.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "settings.gradle": "rootProject.name = 'app'",
            "build.gradle": f"""
                tasks.register('stamp', Exec) {{
                    inputs.file('source.h')
                    outputs.dir('out')
                    outputs.cacheIf {{ true }}
                    commandLine 'sh', '-c', '{self.task}'
                }}""",
        }

    def variables(self):
        return {
            "GRADLE_USER_HOME": str(self.home / "gradle"),
            "JAVA_HOME": str(find_tool("gradle").resolve().parents[3] / "lib/jvm"),
        }

    def command(self):
        return [find_tool("gradle").resolve(), "--no-daemon", "stamp"]


class Bazel(Project):
    """The output is a folder, so its action result names a Tree. No rule comes from a registry."""

    tool = "bazel"
    outputs = "bazel-bin/out"

    def _prefix(self) -> Path:
        return find_tool("bazel").resolve().parents[1]

    def set_up_cache(self, token):
        flags = f'--remote_cache={self.url} "--remote_header=Authorization=Bearer {token}"'
        (self.home / "bazelrc").write_text(f"build {flags}")
        return {"BAZELRC": str(self.home / "bazelrc")}

    def files(self):
        stubs = {
            f"stubs/{name}/MODULE.bazel": f'module(name = "{name}")' for name in _BAZEL_MODULES
        }
        override = 'local_path_override(module_name = "{0}", path = "stubs/{0}")\n'
        return stubs | {
            ".bazelrc": """
                startup --host_jvm_args=-XX:TieredStopAtLevel=1
                build --spawn_strategy=local --incompatible_autoload_externally=
                build --host_platform=//:any --platforms=//:any
            """,
            "MODULE.bazel": "".join(map(override.format, _BAZEL_MODULES)),
            "BUILD": 'load(":rule.bzl", "stamp")\nplatform(name = "any")\n'
            'stamp(name = "stamp", source = "source.h")',
            "rule.bzl": f"""
def _stamp(ctx):
    out = ctx.actions.declare_directory("out")
    ctx.actions.run(
        inputs = [ctx.file.source],
        outputs = [out],
        executable = "/bin/sh",
        arguments = ["-c", "cd %s && {self.task}" % out.dirname],
        # conda-forge's process-wrapper runs in this environment, and needs its libraries.
        env = {{"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": "{self._prefix()}/lib"}},
    )
    return [DefaultInfo(files = depset([out]))]

stamp = rule(_stamp, attrs = {{"source": attr.label(allow_single_file = True)}})
""",
        }

    def variables(self):
        return {"JAVA_HOME": f"{self._prefix()}/lib/jvm"}

    def command(self):
        places = [f"--output_user_root={self.home}/bazel", f"--output_base={self.checkout}/.base"]
        return [find_tool("bazel").resolve(), *places, "build", "//:stamp"]
