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
_BAZEL_MODULES = ["apple_support", "buildozer", "platforms", "protobuf", "rules_cc", "rules_java", "rules_license", "rules_python", "rules_shell", "zlib"]


def _node_program(name: str) -> Path:
    if not (_NODE_MODULES / ".bin" / name).exists():
        raise MissingToolError(f"{name} is not installed; see the output of tests/run")
    return _NODE_MODULES / ".bin" / name


class Project:
    tool: str
    output = "out/stamp"

    def __init__(self, server: Server, folder: Path):
        self.server = server
        self.url = f"{server.url}/tools/{self.tool}"
        self.home = folder
        self.checkout = folder / "checkout"
        self.stamp_file = folder / "stamp"
        self.task = _TASK.replace("$STAMP_FILE", str(self.stamp_file))

    def build(self, token: str, stamp: str, source: str = "1") -> str:
        """Returns the stamp in the output. Builds with equal `source` have equal inputs."""
        shutil.rmtree(self.checkout, ignore_errors=True)
        self.checkout.mkdir()
        self.stamp_file.write_text(stamp)
        for name, content in (self.files(token) | {"source.h": f"int v{source};\n"}).items():
            path = self.checkout / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.checkout / ".home")}
        environment |= self.variables(token)
        print(run_offline(self.command(), self.server.port, self.checkout, environment))
        return self.read_stamp()

    def read_stamp(self) -> str:
        return (self.checkout / self.output).read_text()

    def files(self, token: str) -> dict:
        raise NotImplementedError

    def variables(self, _token: str) -> dict[str, str]:
        return {}

    def command(self) -> list:
        raise NotImplementedError


class Turbo(Project):
    tool = "turbo"
    output = "app/out/stamp"

    def files(self, _token):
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

    def variables(self, token):
        return {
            "TURBO_API": self.url,
            "TURBO_TOKEN": token,
            "TURBO_TEAM": "any",
            "TURBO_REMOTE_CACHE_SIGNATURE_KEY": "a key that is long enough to sign artifacts",
            "TURBO_TELEMETRY_DISABLED": "1",
            "TURBO_NO_UPDATE_NOTIFIER": "1",
        }

    def command(self):
        return [_node_program("turbo"), "run", "build"]


class Nx(Project):
    tool = "nx"

    def files(self, _token):
        build = {"command": self.task, "cache": True, "outputs": ["{workspaceRoot}/out"]}
        build["inputs"] = ["{workspaceRoot}/source.h"]
        (self.checkout / "node_modules").symlink_to(_NODE_MODULES)
        return {
            "package.json": {"name": "root"},
            "nx.json": {"analytics": False, "neverConnectToCloud": True},
            "app/project.json": {"name": "app", "targets": {"build": build}},
        }

    def variables(self, token):
        return {
            "NX_SELF_HOSTED_REMOTE_CACHE_SERVER": self.url,
            "NX_SELF_HOSTED_REMOTE_CACHE_ACCESS_TOKEN": token,
            "NX_DAEMON": "false",
            "NX_ISOLATE_PLUGINS": "false",
            "CI": "true",
        }

    def command(self):
        return [_node_program("nx"), "run", "app:build"]


class Ccache(Project):
    """The stamp is a macro that only the compiler's wrapper knows of."""

    tool = "ccache"

    def files(self, _token):
        define = f'-DSTAMP="\\"<$(cat {self.stamp_file})>\\""'
        compiler = self.home / "gcc"
        preprocess = 'case " $* " in *" -E "*) exec gcc "$@";; esac'
        compiler.write_text(f'#!/bin/sh\n{preprocess}\nexec gcc {define} "$@"\n')
        compiler.chmod(0o755)
        return {"main.c": '#include "source.h"\nchar stamp[] = STAMP;\n'}

    def variables(self, token):
        return {
            "CCACHE_REMOTE_STORAGE": f"{self.url}|bearer-token={token}",
            "CCACHE_COMPILERCHECK": "content",
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        }

    def command(self):
        return [find_tool("ccache-client"), self.home / "gcc", "-c", "main.c", "-o", "main.o"]

    def read_stamp(self):
        return re.search(rb"<([\w ]+)>\0", (self.checkout / "main.o").read_bytes())[1].decode()


class Gradle(Project):
    tool = "gradle"

    def files(self, _token):
        # The rest of its home holds compiled scripts, which take most of a first build's time.
        shutil.rmtree(self.home / "gradle/caches/build-cache-1", ignore_errors=True)
        manual = (PROJECT_ROOT / "docs/build-tools.md").read_text()
        return {
            "../gradle/init.d/cache.gradle": re.search(r"```groovy\n(.*?)```", manual, re.S)[1],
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

    def variables(self, token):
        return {
            "GRADLE_USER_HOME": str(self.home / "gradle"),
            "JAVA_HOME": str(find_tool("gradle").resolve().parents[3] / "lib/jvm"),
            "ACTIONS_CACHED_GRADLE_URL": f"{self.url}/",
            "ACTIONS_CACHED_TOKEN": token,
        }

    def command(self):
        return [find_tool("gradle").resolve(), "--no-daemon", "stamp"]


class Bazel(Project):
    """The output is a folder, so its action result names a Tree. No rule comes from a registry."""

    tool = "bazel"
    output = "bazel-bin/out/stamp"

    def _prefix(self) -> Path:
        return find_tool("bazel").resolve().parents[1]

    def files(self, token):
        stubs = {
            f"stubs/{name}/MODULE.bazel": f'module(name = "{name}")' for name in _BAZEL_MODULES
        }
        override = 'local_path_override(module_name = "{0}", path = "stubs/{0}")\n'
        return stubs | {
            ".bazelrc": f"""
                startup --host_jvm_args=-XX:TieredStopAtLevel=1
                build --remote_cache={self.url}
                build "--remote_header=Authorization=Bearer {token}"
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

    def variables(self, _token):
        return {"JAVA_HOME": f"{self._prefix()}/lib/jvm"}

    def command(self):
        places = [f"--output_user_root={self.home}/bazel", f"--output_base={self.checkout}/.base"]
        return [find_tool("bazel").resolve(), *places, "build", "//:stamp"]
