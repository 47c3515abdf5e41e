import pytest
from hypothesis import given
from hypothesis import strategies as st

from TTS.text.sentences import split_paragraphs, split_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "It rained. |Did it? |Yes! |Well... |Fine",
        "Mr. Smith met Dr. Jones and Gen. Lee on Baker St. |They talked.",
        "J. R. R. Tolkien and John F. Kennedy left at 5 p.m. |Then it was quiet.",
        "J. A. Smith joined the U.S. Army, e.g. The Rangers, in Jan. 1990. |So did I. |He left.",
        "It costs $3.50. |See No. 5, fig. 2 and example.com. |She said no. |Nobody came.",
        "Pears, figs, etc. are fruit. |So are plums, etc. |The rest is not.",
        '"Stop!" he said. |"Why?" |“Because.” |(It was late.) |Then . . . nothing.[3] |End.',
        "1. Open the door. |2. Leave.",
        "no capitals here. |none at all",
        "« Non. » |Il part. |„Nein.“ |Er geht. |¿Qué? |Привет. |Пока.",
        "你好。|他说：“走吧！”|好吗?|好。",
        "「こんにちは。」と言った。|はい。",
        "यह घर है। |वह कौन है? |ठीक॥",
    ],
)
def test_sentences_end_at_the_marks(marked):
    assert split_sentences(marked.replace("|", "")) == [part.strip() for part in marked.split("|")]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_blank_line_ends_a_sentence_and_a_wrapped_line_does_not(newline):
    text = "Chapter One\n \nIt was\na dark night. Very\ndark.\n\n\n".replace("\n", newline)
    assert split_paragraphs(text) == ["Chapter One", "It was a dark night. Very dark."]
    assert split_sentences(text) == ["Chapter One", "It was a dark night.", "Very dark."]
    assert split_sentences(f"天气{newline}很好。") == ["天气很好。"]


@given(st.text("aB1 .?\n\"'»。」と।-", max_size=40))
def test_nothing_but_white_space_is_lost(text):
    sentences = split_sentences(text)
    assert all(sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
