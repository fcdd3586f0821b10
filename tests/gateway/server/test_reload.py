import signal

from tests.support.waiting import eventually


def test_a_changed_file_is_taken_and_a_bad_one_keeps_the_old_config(gateway, one_agent):
    gw = gateway()
    assert one_agent(gw).ask(" ").code == "invalid_request"
    gw.write_config(policy={"validate": {"empty": "off"}})
    eventually(lambda: one_agent(gw).ask(" ").status == 200)
    gw.write_config(policy={"validate": {"empty": "perhaps"}})
    eventually(lambda: gw.metric("tidegate_config_reloads_total", outcome="failed") == 1)
    assert one_agent(gw).ask(" ").status == 200


def test_a_file_that_was_emptied_keeps_the_old_config(gateway):
    gw = gateway({"data_dir": None})  # or the change of directory alone would stop the reload
    gw.config_path.write_text("\n")
    eventually(lambda: gw.metric("tidegate_config_reloads_total"))
    assert gw.app.services.config is gw.config


def test_a_changed_secret_file_is_taken(gateway, one_agent, tmp_path):
    secret = tmp_path / "key"
    secret.write_text("the-first-secret-of-the-bot\n")
    gw = gateway({"keys": {"bot": {"secret": f"${{file:{secret}}}"}}})
    assert one_agent(gw, key="the-second-secret-of-the-bot").ask("Hi").code == "invalid_key"
    secret.write_text("the-second-secret-of-the-bot\n")
    eventually(lambda: one_agent(gw, key="the-second-secret-of-the-bot").ask("Hi").status == 200)


def test_a_secret_file_that_comes_after_its_config_is_taken(gateway, one_agent, tmp_path):
    gw, secret = gateway(), tmp_path / "key"
    gw.write_config({"keys": {"bot": {"secret": f"${{file:{secret}}}"}}})
    eventually(lambda: gw.metric("tidegate_config_reloads_total", outcome="failed"))
    secret.write_text("the-secret-of-the-bot\n")
    eventually(lambda: one_agent(gw, key="another").ask("Hi").code == "invalid_key")
    assert one_agent(gw, key="the-secret-of-the-bot").ask("Hi").status == 200


def test_a_changed_schema_file_is_taken(gateway, provider, one_agent, tmp_path):
    (schema := tmp_path / "answer.json").write_text('{"type": "object"}')
    provider.always("{}")
    gw = gateway(policy={"output": {"schema": str(schema)}})
    assert one_agent(gw).ask("Hi").status == 200
    schema.write_text('{"type": "object", "required": ["a"]}')
    eventually(lambda: one_agent(gw).ask("Hi").code == "output_invalid")


def test_sighup_reloads_every_worker_in_place(gateway_process):
    gw = gateway_process(workers=2)
    eventually(lambda: gw.log.count('"ready"') == 2, timeout=120)
    gw.signal(signal.SIGHUP)
    eventually(lambda: gw.log.count("the config was reloaded") == 2)
    assert gw.metric("tidegate_config_reloads_total", outcome="ok") == 2
    assert gw.metric("tidegate_config_info") == 1
