import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from cutline.inference.vocabulary import Vocabulary, write_vocabulary

PIECES = [
    "the ",
    "tank",
    "s",
    "  ",
    "<eos>",
    "<b>",
    "\n\n",
    "M4A1",
    "戦車",
    "é",
    "▁",
    "\0",
    "<0x41>",
]


@pytest.fixture(scope="module", params=["google/siglip2-base-patch16-224", "distilbert/distilgpt2"])
def both(request, tmp_path_factory):
    whole = Tokenizer.from_file(hf_hub_download(request.param, "tokenizer.json"))
    write_vocabulary(whole, folder := tmp_path_factory.mktemp("vocabulary"))
    whole.no_padding()
    whole.encode_special_tokens = True
    return whole, Vocabulary(folder)


@given(parts=st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12))
def test_it_gives_the_ids_of_the_whole_tokenizer(both, parts):
    whole, own = both
    text = "".join(parts)
    assert own.ids([text]) == [whole.encode(text, add_special_tokens=False).ids]
