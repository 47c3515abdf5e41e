import pytest

from TTS.config import BaseSpeechConfig
from TTS.data.sample import Corpus, Sample
from TTS.data.splits import split_eval
from TTS.errors import DataError


def corpus_of(count, folder="/data", speakers=5):
    return Corpus(train=[Sample(f"{folder}/{i}.wav", f"{i}", f"s{i % speakers}", weight=2.0) for i in range(count)])


def split(corpus, **fields):
    return split_eval(corpus, BaseSpeechConfig(**fields))


def held_out(corpus, **fields):
    return {sample.text for sample in split(corpus, **fields).eval}


@pytest.mark.parametrize(
    ("clips", "fields", "expected"),
    [
        (15, {"eval_split_size": 0.01}, 1),
        (2, {"eval_split_size": 0.99}, 1),
        (200, {"eval_split_size": 0.1}, 20),
        (200, {"eval_split_size": 7}, 7),
        (200, {"eval_split_size": 0.5, "eval_split_max_size": 9}, 9),
        (200, {"run_eval": False}, 0),
    ],
)
def test_each_clip_lands_on_one_side_in_source_order(clips, fields, expected):
    corpus = split(corpus_of(clips), **fields)
    train, held = ([int(sample.text) for sample in side] for side in (corpus.train, corpus.eval))
    assert len(held) == expected
    assert sorted(train + held) == list(range(clips))
    assert (train, held) == (sorted(train), sorted(held))
    assert all(s.weight == 2 for s in corpus.train) and all(s.weight == 1 for s in corpus.eval)


def test_the_choice_survives_a_move_a_shuffle_and_new_clips():
    before = held_out(corpus_of(300), eval_split_size=30)
    moved = corpus_of(300, "/mnt/elsewhere")
    moved.train.reverse()
    assert held_out(moved, eval_split_size=30, training_seed=1) == before
    after = held_out(corpus_of(330), eval_split_size=30)
    assert {text for text in after if int(text) < 300} <= before


def test_an_eval_set_that_exists_is_left_alone():
    corpus = corpus_of(10)
    corpus.eval = [Sample("/dev.wav", "dev")]
    assert split(corpus) == corpus


@pytest.mark.parametrize(
    ("fields", "clips"),
    [({}, 20), ({"eval_split_size": 0.3}, 40), ({"eval_split_size": 0.99}, 80), ({"eval_split_max_size": 3}, 3)],
)
def test_a_speaker_is_never_on_both_sides(fields, clips):
    corpus = split(corpus_of(100), eval_split_by_speaker=True, **fields)
    assert len(corpus.eval) == clips
    assert corpus.train
    assert {s.speaker for s in corpus.train}.isdisjoint(s.speaker for s in corpus.eval)


@pytest.mark.parametrize("main", ["s0", "s1"])
def test_the_main_speaker_stays_for_training(main):
    corpus = corpus_of(20, speakers=2)
    for sample in corpus.train[2:]:
        sample.speaker = main
    assert {sample.speaker for sample in split(corpus, eval_split_by_speaker=True).train} == {main}


@pytest.mark.parametrize(
    ("corpus", "fields", "named"),
    [
        (corpus_of(1), {}, "run_eval"),
        (corpus_of(5), {"eval_split_size": 5}, "eval_split_size"),
        (corpus_of(5, speakers=1), {"eval_split_by_speaker": True}, "eval_split_by_speaker"),
    ],
)
def test_an_impossible_split_names_its_field(corpus, fields, named):
    with pytest.raises(DataError, match=named):
        split(corpus, **fields)
