"""A command on a pipeline without a transformer does not pay for transformers' model code."""

import subprocess
import sys


def test_the_commands_import_no_model_code():
    script = (
        "import sys, spacy_selective as api;"
        "[getattr(api, name) for name in api.__all__];"
        "print(sorted({'transformers.modeling_utils', 'peft', 'torch._dynamo'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
