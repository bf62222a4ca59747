"""Follows one page in a scratch folder, as its reader would."""

import re
import subprocess
import sys

import machine
import registry
from pages import HERE, ROOT, blocks_of, name_of
from shown import commands_of, require_match

RUST_MAIN = "fn main() -> Result<(), Box<dyn std::error::Error>> {{\n{}\nOk(())\n}}\n"
EXTENSIONS = {"c": "c", "python": "py", "rust": "rs", "toml": "toml"}


def framed(block):
    """The block, in the place of its frame's line `BLOCK`."""
    if "frame" not in block.markers:
        return block.text
    frame = (HERE / "frames" / f"{block.markers['frame']}.{EXTENSIONS[block.language]}").read_text()
    before, after = re.split(r"(?m)^ *(?:#|//) BLOCK\n", frame)
    return before + block.text + after


class Reader:
    def __init__(self, page, folder):
        self.folder, self.blocks = folder, blocks_of(page)
        self.variables = {
            "KERNPAK_CACHE_DIR": str(folder / ".cache/kernpak"),
            "OUT_DIR": str(folder),
            "PREFIX": machine.C_PREFIX or "",
        }
        self.environment = machine.environment_for([]) | self.variables
        (folder / "examples").symlink_to(ROOT / "examples")
        self.run("bash", HERE / "setup.sh", name_of(page))

    def attempt(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(
            command, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, **output
        )

    def run(self, *command):
        done = self.attempt(*command)
        assert done.returncode == 0, f"{command[0]} ended with status {done.returncode}:\n{done.stdout}"
        return done.stdout

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def prepare(self, block):
        """Saves the files that the page has given so far, and shows the drivers that the block needs."""
        self.environment = machine.environment_for(block.needs) | self.variables
        for earlier in self.blocks:
            if earlier.line <= block.line and "file" in earlier.markers:
                self.write(earlier.markers["file"], framed(earlier))

    def compile(self, block):
        """Gives the program that a block of Rust or C makes."""
        program, text = self.folder / f"line_{block.line}", framed(block)
        if block.language == "rust":
            source = self.write(f"{program.name}.rs", text if "fn main(" in text else RUST_MAIN.format(text))
            flags = ["--edition=2024", "-Dwarnings", "-Aunused", "-Cstrip=debuginfo", *machine.rust_flags()]
            self.run("rustc", *flags, source, "-o", program)
        else:
            source, prefix = self.write(f"{program.name}.c", text), machine.C_PREFIX
            flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", f"-I{HERE}/frames"]
            library = [f"-L{prefix}/lib", "-lkernpak", f"-Wl,-rpath,{prefix}/lib"]
            self.run("cc", *flags, source, *library, "-o", program)
        return program

    def run_program(self, block, *command):
        """An `output` block that follows shows what it prints."""
        printed = self.run(*command)
        following = next((later for later in self.blocks if later.line > block.line), None)
        if following and "output" in following.markers:
            require_match(following.text, printed)

    def run_python(self, block):
        self.run_program(block, sys.executable, self.write(f"line_{block.line}.py", framed(block)))

    def run_manifest(self, block):
        manifest, package = self.write(f"line_{block.line}.toml", framed(block)), f"line_{block.line}.kpk"
        packing = self.run("kpk", "pack", "--fast", manifest, "-o", package)
        assert "warning" not in packing, packing
        if ".test]]" in manifest.read_text():
            self.run("kpk", "test", package)

    def run_script(self, block):
        self.run("bash", "-euo", "pipefail", "-c", block.text)

    def run_session(self, block):
        if "registry" not in block.needs:
            return self.replay(block.text)
        with registry.serve(self.folder / f"registry_{block.line}") as (address, variables):
            self.environment |= variables
            return self.replay(block.text.replace(registry.HOST, address))

    def replay(self, session):
        """A command must fail if, and only if, the page shows an error."""
        for command, shown in commands_of(session):
            done = self.attempt("bash", "-o", "pipefail", "-c", command)
            require_match(shown, done.stdout)
            assert (done.returncode != 0) == bool(re.search("(?m)^error:", shown)), (
                f"{command}\n{done.stdout}"
            )
