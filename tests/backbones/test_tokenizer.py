import pyarrow as pa
import pytest

from cutline import CutlineError
from cutline.backbones.tokenizer import Tokenizer, normalise, train_tokenizer
from cutline.backbones.vocabulary import EOS, FIRST_PIECE, SOS, UNK
from cutline.corpus.artifact import Corpus


def test_case_and_accents_go():
    assert normalise("ÉCOLE Ångström İzmir ﬁn") == "ecole angstrom izmir fin"


def test_a_tiny_corpus_gives_a_smaller_vocabulary_that_round_trips():
    tokenizer = Tokenizer.train(["Café mask < / >"], 10_000)
    assert len(tokenizer) < 100
    tokens = tokenizer.encode("CAFÉ <mask> </s>", 30)
    assert min(tokens[1:-1]) >= FIRST_PIECE  # typed text never becomes a control token
    assert tokenizer.decode(tokens) == "cafe <mask> </s>"
    assert UNK in tokenizer.encode("z", 30)


def test_a_long_caption_is_cut_before_it_is_ended():
    tokens = Tokenizer.train(["a b c"], 50).encode("a b c " * 40, 30)
    assert (len(tokens), tokens[0], tokens[-1]) == (30, SOS, EOS)


def test_more_characters_than_pieces_names_the_setting():
    with pytest.raises(CutlineError, match=r"vocab_size 16 .* raise it to 32"):
        Tokenizer.train(["abcdefghijklmnopqrstuvwxyz"], 16)


def test_only_train_captions_are_seen_and_the_result_is_repeatable(tmp_path):
    captions = pa.table({"text": ["a tank", "quiz"], "split": ["train", "val"]})
    for name in "ab":
        tokenizer = train_tokenizer(Corpus(tmp_path, {}, captions, tmp_path), 100, tmp_path / name)
    assert UNK in tokenizer.encode("quiz", 30)
    assert Tokenizer.read(tmp_path / "a").model == tokenizer.model
