"""Estimate an n-gram model by interpolated, modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

import math
from collections import Counter
from collections.abc import Iterable

from TTS.errors import DataError
from TTS.text.ngram import BEGIN, END, UNKNOWN, History, Ngram

USUAL_DISCOUNTS = (0.5, 1.0, 1.5)  # of counts of 1, 2 and more, where a text is too small or regular to estimate them


def estimate(sentences: Iterable[str], order: int) -> Ngram:
    """`sentences` are plain words between spaces. All counts are held in memory."""
    counts = _count(sentences, order)
    if not counts[0]:
        raise DataError("There are no words to build an n-gram model from. Give some text.")
    counts[0][(UNKNOWN,)] += 0
    probabilities, backoffs = {BEGIN: -99.0}, dict[str, float]()
    lower: dict[History, float] = {(): 1 / len(counts[0])}
    for grams in counts:
        discounts = (0.0, *_discounts(grams))
        totals, spared = Counter[History](), dict[History, float]()
        for gram, count in grams.items():
            totals[gram[:-1]] += count
            spared[gram[:-1]] = spared.get(gram[:-1], 0.0) + discounts[min(count, 3)]
        lower = {
            gram: (count - discounts[min(count, 3)] + spared[gram[:-1]] * lower[gram[1:]]) / totals[gram[:-1]]
            for gram, count in grams.items()
        }
        probabilities |= {" ".join(gram): math.log10(value) for gram, value in lower.items()}
        backoffs |= {" ".join(context): math.log10(spared[context] / totals[context]) for context in totals if context}
    return Ngram(sum(map(bool, counts)), probabilities, backoffs)


def _count(sentences: Iterable[str], order: int) -> list[Counter[History]]:
    """Below the top order, an n-gram counts the different words before it; one that opens a sentence has none."""
    counts = [Counter[History]() for _ in range(order)]
    for words in filter(None, map(str.split, sentences)):
        marked = (BEGIN, *words, END)
        for end in range(2, len(marked) + 1):
            gram = marked[max(0, end - order) : end]
            counts[len(gram) - 1][gram] += 1
    for size in range(order - 1, 0, -1):
        counts[size - 1].update(gram[1:] for gram in counts[size])
    return counts


def _discounts(grams: Counter[History]) -> tuple[float, ...]:
    seen = Counter(grams.values())
    if not all(seen[count] for count in (1, 2, 3, 4)):
        return USUAL_DISCOUNTS
    share = seen[1] / (seen[1] + 2 * seen[2])
    found = tuple(count - (count + 1) * share * seen[count + 1] / seen[count] for count in (1, 2, 3))
    return found if min(found) > 0 else USUAL_DISCOUNTS
