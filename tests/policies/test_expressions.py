import subprocess
import sys
from decimal import Decimal

import pytest

from policies.expressions import Expression, ExpressionError

VARIABLES = {"args": object, "key": dict, "run.step": int, "request.complexity": float, "request.model": str}


@pytest.mark.parametrize(
    ("source", "args", "expected"),
    [
        ("args.amount > 100", {"amount": 100.5}, True),
        ("args.amount > 100", {"amount": Decimal("100.00")}, False),
        ("args.amount > 100", {"amount": 10**400}, True),
        ("args.workspace != key.workspace", {"workspace": "w-7"}, False),
        ("request.complexity < 1 && run.step >= 2.0", None, True),
        (r"args.lowerAscii().matches(r'terraform\s+destroy')", "\ud800 Terraform  DESTROY", True),
        ("has(args.force) && args.force", {}, False),
        ("args.?force.orValue(false)", {}, False),
        ("args.ids.exists(id, id == 2)", {"ids": [1, 2]}, True),
    ],
)
def test_a_condition_is_evaluated_over_json_values(source, args, expected):
    values = {"args": args, "key": {"workspace": "w-7"}, "run.step": 2, "request.complexity": 0.3}
    assert Expression(source, VARIABLES).holds(values) is expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("request.complxity < 0.4", "did you mean `request.complexity`"),
        ("zebra > 1", "the variables are args, key"),
        ("args.amount >", "line 1, column 14"),
        ("request.model > 3", "no matching overload"),
        ("request.model", "must be true or false"),
        ("", "not valid CEL"),
    ],
)
def test_a_faulty_condition_fails_when_compiled(source, message):
    with pytest.raises(ExpressionError, match=message):
        Expression(source, VARIABLES)


@pytest.mark.parametrize(
    ("source", "args"),
    [
        ("args.amount > 100", {}),
        ("args.amount > 100", {"amount": "150"}),
        ("args.amount", {"amount": 1}),
        ("args.contains('destroy')", "ls\0; terraform destroy"),
    ],
)
def test_a_condition_without_an_answer_raises(source, args):
    with pytest.raises(ExpressionError):
        Expression(source, VARIABLES).holds({"args": args})


def test_only_the_variables_in_use_are_read():
    condition = Expression("run.step > 1", VARIABLES)
    assert condition.reads == {"run.step"}
    assert condition.holds({"run.step": 2})


def test_the_runtime_is_not_loaded_before_a_condition_needs_it():
    probe = "import sys, policies.expressions; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0
