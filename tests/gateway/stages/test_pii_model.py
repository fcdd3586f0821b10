"""The optional NER model, as a real ONNX file that labels each word from a table."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from gateway.cli.main import main
from gateway.demo.provider import Call, Reply, cut
from policies.pii.finder import load_model
from policies.pii.masking import PLACEHOLDER

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "B-ORG"]
WORDS = {"[UNK]": "O", "[CLS]": "O", "[SEP]": "O", "Ada": "B-PER", "Byron": "I-PER", "Acme": "B-ORG"}
WORDS |= dict.fromkeys(("Baker", "Street", "London"), "B-LOC")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ner")
    table = 9 * np.eye(len(LABELS), dtype=np.float32)[[LABELS.index(label) for label in WORDS.values()]]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["logits"])],
        "labels",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, "tokens", len(LABELS)])],
        [numpy_helper.from_array(table, "table")],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), folder / "model.onnx")
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordPiece", "vocab": {word: index for index, word in enumerate(WORDS)}, **pieces},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"id2label": dict(enumerate(LABELS))}))
    return str(folder)


def test_names_and_addresses_are_redacted_and_places_only_if_asked(shared_gateway, provider, raw_agent, model):
    provider.always(Reply(*cut("Ada Byron (Ada@posteo.de) of Acme lives at 221B Baker Street in London.", 4)))
    usual = "[REDACTED_PERSON] ([REDACTED_EMAIL]) of Acme lives at [REDACTED_ADDRESS] in London."
    assert raw_agent(shared_gateway(policy={"pii": {"model": model}})).ask("Who?").text == usual
    stricter = shared_gateway(policy={"pii": {"model": model, "types": {"ORG": "redact"}}})
    assert raw_agent(stricter).ask("Who?").text == usual.replace("Acme", "[REDACTED_ORG]")


def test_a_name_is_masked_and_restored(shared_gateway, provider, one_agent, model):
    provider.script(lambda got: Call("find", {"name": PLACEHOLDER.findall(got.prompt)[0]}))
    step = one_agent(shared_gateway(policy={"pii": {"model": model, "mask": True}})).ask("Find Ada Byron.")
    assert step.calls[0].arguments == {"name": "Ada Byron"} and b"Byron" not in provider.last.body


def test_names_are_found_across_windows_and_escapes(model):
    text = json.dumps("é\nAda Byron said so. " * 200)
    assert [text[span.start : span.end] for span in load_model(model).find(text)] == ["Ada Byron"] * 200


def test_scan_uses_the_policy_s_model(model, tmp_path, capsys):
    (tmp_path / "config.yaml").write_text(json.dumps({"policies": {"default": {"pii": {"model": model}}}}))
    (tmp_path / "rows.jsonl").write_text(json.dumps({"text": "Ada Byron, ada@example.com"}))
    assert main(["scan", "pii", str(tmp_path / "rows.jsonl"), "--config", str(tmp_path / "config.yaml")]) == 0
    assert [span["type"] for span in json.loads(capsys.readouterr().out)["spans"]] == ["PERSON", "EMAIL"]
