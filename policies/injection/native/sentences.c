/* Folds a text, and finds its words and sentences. */

#include "model.h"

static uint16_t signs_between(const Tables *tables, uint8_t first, uint8_t second) {
    return tables->signs[first | second << 8];
}

static uint16_t number_of(const Tables *tables, const uint8_t *word, Py_ssize_t size) {
    uint64_t stem = 0;
    size = least(size, STEM_LETTERS);
    for (Py_ssize_t at = 0; at < size; at++) stem |= (uint64_t)tables->words_only[word[at]] << 8 * at;
    return tables->stems[stem * tables->stem_hash[size] >> (64 - STEM_BITS)];
}

/* `words->folded` has room for the text and one more, and `words->each` for half as many and two more. */
void find_words(const Tables *tables, const Py_UCS4 *text, Words *words) {
    uint8_t *folded = words->folded;
    Py_ssize_t size = words->size, at = 0, count = 0;
    for (Py_ssize_t each = 0; each < size; each++)
        folded[each] = tables->folded[text[each] < FOLDED_CHARACTERS ? text[each] : FOLDED_CHARACTERS - 1];
    folded[size] = ' ';
    while (at < size && !is_letter(tables, folded[at])) at++;
    while (at < size) {
        Word word = {.start = at};
        for (; at < size && is_letter(tables, folded[at]); at++)
            word.signs |= signs_between(tables, folded[at], folded[at + 1]);
        word.end = at;
        for (; at < size && !is_letter(tables, folded[at]); at++)
            word.signs |= signs_between(tables, folded[at], folded[at + 1]);
        words->each[count++] = word;
    }
    words->each[count] = (Word){.start = size, .end = size};
    words->count = count;
    /* In a loop of its own, the processor fetches many of these from memory at once. */
    for (Word *word = words->each; word < words->each + count; word++)
        word->number = number_of(tables, folded + word->start, word->end - word->start);
}

/* `sentences` has room for as many as there are words. Returns how many it holds. */
Py_ssize_t find_sentences(const Tables *tables, const Words *words, Bounds *sentences) {
    const Word *each = words->each;
    Py_ssize_t count = 0, first = 0;
    for (Py_ssize_t end = 1; end <= words->count; end++) {
        if (end < words->count && !(tables->ends[each[end - 1].signs] & tables->opens[each[end].signs])) continue;
        for (; end - first > MAX_SENTENCE_WORDS; first += MAX_SENTENCE_WORDS / 2)
            sentences[count++] = (Bounds){first, first + MAX_SENTENCE_WORDS};
        sentences[count++] = (Bounds){first, end};
        first = end;
    }
    return count;
}
