"""ndbridge.build: what goes in a wheel and a source distribution, and what it refuses."""

import platform
import re
import tarfile
import zipfile

import pytest

import ndbridge
import projects
import support
from ndbridge import build
from ndbridge.build._project import Project

MAJOR, MINOR = map(int, ndbridge.__version__.split(".")[:2])
NDBRIDGE = f"ndbridge>={ndbridge.__version__},<{MAJOR}.{MINOR + 1}"


@pytest.fixture
def project(monkeypatch):
    monkeypatch.chdir(folder := projects.mixed())
    return folder


def set_packages(project, value):
    file = project / "pyproject.toml"
    file.write_text(re.sub(r"packages = .*", f"packages = {value}", file.read_text()))


def requirements(metadata):
    return re.findall(r"^Requires-Dist: (.*)", metadata.decode(), re.M)


def test_a_wheel_has_the_go_the_python_and_the_metadata(project, tmp_path):
    before = sorted(project.rglob("*"))
    wheel = tmp_path / build.build_wheel(str(tmp_path))
    assert sorted(project.rglob("*")) == before
    tag = rf"py3-none-manylinux_2_\d+_{platform.machine()}"
    assert re.fullmatch(rf"mixed_demo-1\.2\.3-{tag}\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        metadata = archive.read("mixed_demo-1.2.3.dist-info/METADATA")
        assert b"Root-Is-Purelib: false" in archive.read("mixed_demo-1.2.3.dist-info/WHEEL")
    generated = "__init__.py", "__init__.pyi", "py.typed"
    assert names == {
        *(f"{module}/{n}" for module in ("mypkg/_go", "shapes", "beside/_go") for n in generated),
        *("mypkg/__init__.py", "mypkg/data.txt", "beside/__init__.py", "shapes/sizes.py"),
        *("mypkg/_go/libpy_mixed_demo.so", "mypkg/_go/texts/greeting.txt"),
    }
    assert requirements(metadata) == ["numpy>=1.26", NDBRIDGE, "pytest; extra == 'test'"]
    assert b"Requires-Python: >=3.11\n" in metadata
    environment = projects.Environment(tmp_path / "an environment")
    environment.install(wheel)
    environment.use_mixed()


def test_an_sdist_refers_to_no_folder_of_this_machine(project, tmp_path):
    projects.edit(project / "pyproject.toml", '"numpy>=1.26"', '"ndbridge @ file:///clone"')
    (project / "my env").mkdir()
    (project / "my env/pyvenv.cfg").touch()
    with tarfile.open(tmp_path / build.build_sdist(str(tmp_path))) as archive:
        names = {name.removeprefix("mixed_demo-1.2.3/") for name in archive.getnames()}
        metadata = archive.extractfile("mixed_demo-1.2.3/PKG-INFO").read()
    vendored = "vendor/github.com/ndbridge/ndbridge"
    assert {"go.mod", "go.sum", "helper/helper.go", "src/mypkg/_go/texts/greeting.txt"} < names
    assert {f"{vendored}/cmd/ndbridge/main.go", f"{vendored}/include/private/call.h"} < names
    assert "my env/pyvenv.cfg" not in names and not (project / "vendor").exists()
    assert requirements(metadata) == [NDBRIDGE, "pytest; extra == 'test'"]


def sdist_files(folder):
    with tarfile.open(folder / build.build_sdist(str(folder))) as archive:
        files = [member for member in archive if member.isfile()]
        return {m.name.partition("/")[2]: archive.extractfile(m).read() for m in files}


def test_an_sdist_holds_what_the_build_reads_even_if_git_ignores_it(project, tmp_path):
    read = {
        "shapes/generated.go": "package shapes\n\n//ndbridge:export\nfunc Generated() {}\n",
        "shapes/generated_arm64.go": "package shapes\n",
        "shapes/generated.py": "",
        "src/mypkg/_go/texts/generated.txt": "",
        "go.work": "go 1.26.0\nuse .\n",
    }
    for name, text in {
        **read,
        "generated.env": "private",
        "../linked.txt": "package shapes",
    }.items():
        (project / name).write_text(text)
    (project / "shapes/link.go").symlink_to("../../linked.txt")
    (project / ".gitignore").write_text("generated*\ngo.work\ngo.sum\n/helper/\n*.h\n")
    files = sdist_files(tmp_path)
    assert {*read, "go.sum", "helper/helper.go", "c/sides.h"} < set(files)
    assert files["shapes/link.go"] == b"package shapes" and "generated.env" not in files


def test_an_sdist_leaves_out_a_workspace_that_leads_elsewhere(project, tmp_path):
    (tmp_path / "go.mod").write_text("module example.com/elsewhere\n")
    (project / "go.work").write_text(f'go 1.26.0\nuse .\nuse "{tmp_path}"\n')
    assert "go.work" not in sdist_files(tmp_path)


def test_the_call_version_changes_only_with_the_series_that_a_wheel_requires():
    header = (support.ROOT / "include/private/call.h").read_text()
    assert (MAJOR, f"NDB_CALL_VERSION = {MINOR} ") == (
        0,
        *re.findall(r"NDB_CALL_VERSION = \d+ ", header),
    )


@pytest.mark.parametrize(
    ("packages", "modules"),
    [
        ('["shapes", "./shapes/", "example.com/user/beside"]', ["shapes", "beside._go"]),
        ('{ "mypkg._fast" = "./shapes", other = "./beside" }', ["mypkg._fast", "other"]),
        ('{ mypkg.deep._go = "./shapes" }', ["mypkg.deep._go"]),
    ],
)
def test_module_names(project, packages, modules):
    set_packages(project, packages)
    assert [package.module for package in Project().go_packages] == modules


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        ("[]", "must list Go packages"),
        ("[1]", "must list Go packages"),
        ('"./shapes"', "is './shapes': want a list"),
        ('["./shapes"]\nflags = 1', "has no 'flags': want packages, tags"),
        ('["./shapes"]\nenv = "GOAMD64=v3"', "want a table"),
        ('["./shapes"]\nenv = { GOAMD64 = 3 }', "env.GOAMD64 in [tool.ndbridge] is 3"),
        ('["./shapes"]\nenv = { GOARCH = "arm64" }', "cannot set 'GOARCH'"),
        ('["./shapes"]\nenv = { GOEXPERIMENT = "absent" }', "unknown GOEXPERIMENT absent"),
        ('["./absent"]', "absent"),
        ('{ all = "./..." }', "matches several Go packages"),
        ('["./helper"]', "nothing to export"),
        ('{ queue = "./shapes" }', "Python's standard library"),
    ],
)
def test_bad_settings_get_a_plain_message(project, tmp_path, packages, message):
    set_packages(project, packages)
    with pytest.raises(SystemExit, match=re.escape(message)):
        build.build_wheel(str(tmp_path))


@pytest.mark.parametrize(
    ("module", "message"), [("mypkg", "a Python module has that name"), ("a-b", "cannot import")]
)
def test_a_module_that_could_not_be_imported_is_refused(project, module, message):
    set_packages(project, f'{{ "{module}" = "./shapes" }}')
    with pytest.raises(build.BuildError, match=message):
        Project().built_packages({f"{module}/__init__.py": ""})


def test_missing_go_gets_a_plain_message(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    with pytest.raises(SystemExit, match=r"needs Go 1\.26 or later on PATH"):
        build.build_wheel(str(tmp_path))


def test_the_backend_can_be_asked_for_its_needs_before_it_has_them():
    code = """
        import sys, ndbridge.build
        assert "hatchling" in ndbridge.build.get_requires_for_build_wheel()[0]
        assert not {"hatchling", "packaging"} & set(sys.modules)
    """
    support.isolated(code)


def test_another_system_is_refused_in_one_sentence():
    done = support.python("-c", "import sys; sys.platform = 'darwin'; import ndbridge", check=False)
    assert done.stderr.endswith("ndbridge's Python package works only on Linux, not on darwin.\n")
