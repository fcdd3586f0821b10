from pathlib import Path

from dashboards.boards import rendered

for name, text in rendered().items():
    (Path(__file__).parent / "grafana" / name).write_text(text, encoding="utf-8")
