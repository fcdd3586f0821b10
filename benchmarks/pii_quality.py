"""Precision, recall and F1 of the PII scanner on labelled rows, alone or beside Presidio.

    python -m benchmarks.pii_quality ROWS.jsonl [--presidio SPACY_MODEL] [--model NAME] [--misses SOURCE]

A row is {"text", "spans": [{"start", "end", "type"}], "source"}.
A prediction is right if it overlaps a label of its type.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from policies.pii import scan

STRUCTURED = ("EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "SSN", "IP")
PRESIDIO_TYPES = {
    "EMAIL_ADDRESS": "EMAIL",
    "PHONE_NUMBER": "PHONE",
    "CREDIT_CARD": "CREDIT_CARD",
    "IBAN_CODE": "IBAN",
    "US_SSN": "SSN",
    "IP_ADDRESS": "IP",
}

Found = list[tuple[int, int, str]]
Detector = Callable[[str], Found]


def tidegate(text: str) -> Found:
    return [span[:3] for span in scan(text)]


def with_model(name: str) -> Detector:
    from policies.pii.names import NameModel

    model = NameModel(name)
    return lambda text: [span[:3] for span in model.find(text)]


def presidio(spacy_model: str, threshold: float) -> Detector:
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine
    from presidio_analyzer.predefined_recognizers import EmailRecognizer
    from tldextract import TLDExtract

    # Presidio's own check, but with the bundled list of domain endings and not a downloaded one.
    extract = TLDExtract(suffix_list_urls=())
    EmailRecognizer.validate_result = lambda self, address: extract(address).fqdn != ""
    engine = AnalyzerEngine(nlp_engine=SpacyNlpEngine([{"lang_code": "en", "model_name": spacy_model}]))

    def find(text: str) -> Found:
        results = engine.analyze(text, "en", entities=list(PRESIDIO_TYPES), score_threshold=threshold)
        return [(result.start, result.end, PRESIDIO_TYPES[result.entity_type]) for result in results]

    return find


def unmatched(these: Found, those: Found) -> Found:
    return [a for a in these if not any(a[2] == b[2] and a[0] < b[1] and b[0] < a[1] for b in those)]


def report(name: str, detect: Detector, rows: list[dict], groups: dict[str, tuple], misses: list[str]) -> None:
    started = time.process_time()
    predictions = [detect(row["text"]) for row in rows]
    cost = (time.process_time() - started) * 1e6 / sum(len(row["text"].encode()) for row in rows)
    counts: Counter[tuple[str, str, str]] = Counter()
    scored = {kind for kinds in groups.values() for kind in kinds}
    for row, found in zip(rows, predictions, strict=True):
        labels = [(span["start"], span["end"], span["type"]) for span in row["spans"]]
        outcomes = {"labels": labels, "found": found}
        outcomes |= {"missed": unmatched(labels, found), "wrong": unmatched(found, labels)}
        for outcome, spans in outcomes.items():
            for start, end, kind in spans:
                counts.update([(row["source"], kind, outcome), ("all", kind, outcome)])
                if row["source"] in misses and outcome in ("missed", "wrong") and kind in scored:
                    text = row["text"]
                    print(
                        outcome, kind, repr(f"{text[max(0, start - 50) : start]}⟦{text[start:end]}⟧{text[end:][:15]}")
                    )

    print(
        f"\n{name}: {cost:.3f} ms of CPU per KB\n\n| Types | Source | Labels | Precision | Recall | F1 |\n{'|---' * 6}|"
    )
    for group, kinds in groups.items():
        sources = sorted({row["source"] for row in rows}) if group in ("structured", "SECRET") else []
        for source in [*sources, "all"]:
            labelled, predicted, missed, wrong = (
                sum(counts[source, kind, outcome] for kind in kinds)
                for outcome in ("labels", "found", "missed", "wrong")
            )
            if labelled:
                precision, recall = 1 - wrong / predicted if predicted else 0, 1 - missed / labelled
                f1 = 2 * precision * recall / (precision + recall or 1)
                print(f"| {group} | {source} | {labelled} | {precision:.3f} | {recall:.3f} | {f1:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--presidio", metavar="SPACY_MODEL", help="also run Presidio, which must be installed")
    parser.add_argument("--threshold", type=float, nargs="+", default=[0, 0.4, 0.5], help="Presidio's least score")
    parser.add_argument("--model", help="also run this NER model, a hub name or a folder")
    parser.add_argument("--misses", nargs="+", default=[], metavar="SOURCE", help="print the errors on these sources")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.rows.read_bytes().splitlines() if line.strip()]

    structured = {"structured": STRUCTURED} | {kind: (kind,) for kind in STRUCTURED}
    others = {kind: (kind,) for kind in ("SECRET", "MAC", "GOV_ID")}
    report("Tidegate", tidegate, rows, structured | others, options.misses)
    for threshold in options.threshold if options.presidio else ():
        report(f"Presidio, score from {threshold}", presidio(options.presidio, threshold), rows, structured, [])
    if options.model:
        names = {kind: (kind,) for kind in ("PERSON", "ADDRESS", "LOCATION", "ORG")}
        report(options.model, with_model(options.model), rows, names, options.misses)


if __name__ == "__main__":
    main()
