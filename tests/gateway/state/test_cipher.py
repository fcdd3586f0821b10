from gateway.state.cipher import Cipher


def test_another_process_with_the_secret_opens_a_value():
    sealed = Cipher("secret").seal(b"private words", "row \ud800")
    assert b"private" not in sealed
    assert Cipher("secret").open(sealed, "row \ud800") == b"private words"


def test_a_value_opens_under_no_other_secret_or_context():
    sealed = Cipher("secret").seal(b"text", "row")
    assert Cipher("other").open(sealed, "row") is None
    assert Cipher("secret").open(sealed, "other row") is None


def test_any_damage_reads_as_nothing():
    cipher = Cipher("secret")
    sealed = cipher.seal(b"text", "row")
    for at in range(len(sealed)):
        assert cipher.open(sealed[:at], "row") is None
        assert cipher.open(sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :], "row") is None


def test_equal_values_are_sealed_differently():
    cipher = Cipher("secret")
    assert cipher.seal(b"text", "row") != cipher.seal(b"text", "row")
