import pytest

import misrank


@pytest.fixture(scope="session")
def gpt2():
    return misrank.load_model("gpt2")
