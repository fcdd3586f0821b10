import re

import pytest

from gateway.config.loader import load_config
from scripts import config_reference
from tests.support.gateways import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = [
    pytest.param(text, id=page.name)
    for page in PAGES
    for text in re.findall(r"(?ms)^```yaml\n(?!# values.yaml)(.*?)^```", page.read_text())
]


def test_the_config_reference_is_current():
    assert config_reference.PAGE.read_text() == config_reference.render(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_index_of_flags_has_each_that_the_source_raises_by_name():
    source = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    raised = set(re.findall(r'\.flag\(\s*"(\w+)"', source))
    index = (ROOT / "docs/http.md").read_text().partition("## Flags")[2].partition("\n## ")[0]
    assert "injection" in raised
    assert raised - set(re.findall(r"`(\w+)`", index)) == set()


@pytest.mark.parametrize("text", CONFIGS)
def test_a_config_example_works_when_it_is_pasted(text, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        secret = "whsec_" + name.replace("_", "").ljust(32, "a")
        monkeypatch.setenv(name, "http://127.0.0.1:9/" if name.endswith("URL") else secret)
    (tmp_path / "secrets").mkdir()
    without_downloads = re.sub(r"(?m)^ *model: \S+/\S+ +# a hub name.*", "", text)
    files = {"secrets/support": "sk-of-the-support-bot", "answer.schema.json": "{}", "example.yaml": without_downloads}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert load_config(tmp_path / "example.yaml").origin.digest != load_config(None).origin.digest
