"""What `--cache` saves a new space."""

import os
import time
from typing import Iterator

from probes.lab.projects import Project

from .frame import Bench, Contest, Ratio, row

IMPORTS = 'import ("encoding/json"; "net/http"; "text/template")'


def package(name: str, functions: int) -> str:
    return f"package {name}\n{IMPORTS}\n" + "".join(f"""
func F{n}(w http.ResponseWriter, r *http.Request) {{
    var seen map[string][]int
    if json.NewDecoder(r.Body).Decode(&seen) == nil && len(seen["{name}"]) > {n} {{
        template.Must(template.New("{n}").Parse("{{{{.}}}}")).Execute(w, seen)
    }}
}}""" for n in range(functions))


def make_project(bench: Bench) -> Project:
    """A server of 300 lines, on a downloaded module of 10 packages and 6,000 lines."""
    caller, names = bench.basic, [f"p{n}" for n in range(bench.size(10, 2))]
    module = "source/example.org/lib@v1.0.0"
    caller.write(f"{module}/go.mod", "module example.org/lib\n")
    for name in names:
        caller.write(f"{module}/{name}/{name}.go", package(name, 100))
    caller.write("shop/go.mod", "module shop\ngo 1.19\nrequire example.org/lib v1.0.0\n")
    caller.write("shop/handlers.go", package("main", 50))
    caller.write("shop/main.go", "package main\nimport \"net/http\"\n" + "".join(
        f'import "example.org/lib/{name}"\n' for name in names) + "func main() {\n" + "".join(
        f'http.HandleFunc("/{name}", {name}.F0)\n' for name in names) + "}\n")
    return Project.make(caller, f"""
        proxy=~/proxy/example.org/lib/@v; mkdir -p $proxy; cp ~/{module}/go.mod $proxy/v1.0.0.mod
        echo '{{"Version": "v1.0.0"}}' >$proxy/v1.0.0.info
        (cd ~/source; python3 -c 'import glob, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as all:
    for path in glob.glob("**/*.go", recursive=True) + glob.glob("*/*/go.mod"): all.write(path)
' $proxy/v1.0.0.zip)
        GOPROXY=file://$HOME/proxy GONOSUMDB=* GOFLAGS=-mod=mod go mod tidy
        git init -q; git add .; git commit -qm one""")


@row("go-cache")
def go_cache(bench: Bench) -> Iterator[Contest]:
    """The first `go build` in a new space, and a warm one outside; each links the program"""
    caller = bench.basic
    caller.state_on_disk()
    project = make_project(bench)
    build = ("go", "build", "-o", "shop")

    def outside() -> float:
        (project.path / "shop").unlink(missing_ok=True)
        return bench.timer(caller, *build, cwd=project.path)()

    def inside(*options: str) -> float:
        # Go touches each entry that it has not used for an hour, which makes overlayfs copy it.
        for entry in (caller.home / ".cache/go-build").glob("*/*"):
            os.utime(entry, (time.time() - 7200,) * 2)
        space = project.space("", *options)
        spent = bench.timer(caller, caller.program, "exec", space.id, *build)()
        caller.spacerun("rm", "-f", space.id).ok()
        return spent

    outside()
    modules = f"{caller.home}/go/pkg/mod"
    yield Contest("ms", {
        "--cache @go": lambda: inside("--cache", "@go"),
        "only the downloads": lambda: inside("--ro", modules, "-e", f"GOMODCACHE={modules}"),
        "outside": outside}, [Ratio("--cache @go", "outside", at_most=2)], rounds=5, warm_up=False)
