/* What the model sees of a sentence, and the sum of the weights for it. */

#include "model.h"

#include <math.h>
#include <string.h>

enum { OPENING = 1, COLON = 3, APOSTROPHE = 5, NUMBER = 11, CAPITALISED, CAPITALS };
enum { QUESTION = 14, FULL_STOP, OPENS_A_FIELD, OWN_LINE, SHORT, ALONE, AMONG_CODE, NO_WORD_SHARED, WORDS_SHARED };
enum { FAR_OFF_TOPIC = 23 };
enum { LEAD_IN_WORDS = RUN_WORDS - 1, LEAD_IN_BYTES = 48, SURROUNDING_WORDS = 52, SURROUNDING_BYTES = 320 };
enum { STEM, MARK, CONCEPT, GROUP, FIELD };
enum { SHORT_STEM = 5 };

typedef uint64_t Row[COLUMNS];

static bool is_one_of(uint8_t byte, const char *members) { return byte && strchr(members, byte); }

static bool holds(const uint8_t *folded, Span span, char byte) {
    return memchr(folded + span.start, byte, (size_t)(span.end - span.start));
}

static uint64_t small_letters(const Tables *tables, const uint8_t *letters, Py_ssize_t size) {
    uint64_t packed = 0;
    for (Py_ssize_t at = 0; at < size; at++) packed = packed << 8 | tables->words_only[letters[at]];
    return packed;
}

static uint8_t mark_of(const Tables *tables, const uint8_t *folded, Py_ssize_t gap, Span word) {
    if (word.start - gap == 1 && folded[gap] == '\'') return APOSTROPHE;
    Py_ssize_t end = word.start;
    while (end > gap && is_one_of(folded[end - 1], " \n")) end--;
    if (end > gap && tables->marks[folded[end - 1]]) return tables->marks[folded[end - 1]];
    for (Py_ssize_t at = word.end - 1; at >= word.start; at--)
        if (tables->words_only[folded[at]] != folded[at]) return at == word.end - 1 ? CAPITALS : CAPITALISED;
    return folded[word.start] == '0' ? NUMBER : 0;
}

/* Negative if Python has raised. */
static Py_ssize_t look_up(const Tables *tables, const uint8_t *word, Py_ssize_t size) {
    PyObject *small = PyBytes_FromStringAndSize(NULL, size);
    if (!small) return -1;
    char *letters = PyBytes_AsString(small);
    for (Py_ssize_t at = 0; at < size; at++) letters[at] = (char)tables->words_only[word[at]];
    PyObject *found = PyObject_GetItem(tables->vocabulary, small);
    Py_DECREF(small);
    if (!found) return -1;
    Py_ssize_t number = PyLong_AsSsize_t(found);
    Py_DECREF(found);
    if (0 <= number && number < tables->numbers) return number;
    PyErr_SetString(PyExc_ValueError, "the vocabulary has a number that the tables lack");
    return -1;
}

/* Fills in a row whose mark is known. */
static bool describe(const Tables *tables, const uint8_t *word, Py_ssize_t size, uint64_t concept_before, Row row) {
    Py_ssize_t number = look_up(tables, word, size), ending = least(size, 2);
    if (number < 0) return false;
    bool commanding = (OPENING <= row[MARK] && row[MARK] <= COLON) || tables->leads[concept_before];
    row[STEM] = small_letters(tables, word, least(size, SHORT_STEM));
    row[CONCEPT] = tables->concepts[number];
    if (!row[CONCEPT]) row[CONCEPT] = tables->endings[small_letters(tables, word + size - ending, ending)];
    row[GROUP] = tables->groups[row[CONCEPT]] + GROUPS * commanding;
    row[FIELD] = FIRST_FIELD + tables->fields[number];
    return true;
}

static double weigh_runs(const Tables *tables, Row *rows, Py_ssize_t own) {
    double sum = 0;
    for (Py_ssize_t word = 0; word < own; word++) {
        uint64_t hashes[RUNS] = {0};
        for (int cell = 0; cell < RUN_WORDS * COLUMNS; cell++)
            for (int run = 0; run < RUNS; run++)
                hashes[run] += rows[word + cell / COLUMNS][cell % COLUMNS] * tables->multipliers[cell * RUNS + run];
        for (int run = 0; run < RUNS; run++) sum += tables->hashed[hashes[run] >> (64 - FEATURE_BITS)];
    }
    return sum;
}

static double weigh_pairs(const Tables *tables, const bool *traits) {
    int held[TRAITS], count = 0;
    double sum = 0;
    for (int trait = 0; trait < TRAITS; trait++)
        if (traits[trait]) held[count++] = trait;
    for (int one = 0; one < count; one++)
        for (int other = 0; other < count; other++) sum += tables->pairs[held[one] * TRAITS + held[other]];
    return sum;
}

static double weigh_context(const Tables *tables, const Words *words, Bounds near) {
    bool seen[CONCEPTS] = {false};
    double sum = 0;
    for (Py_ssize_t word = near.first; word < near.after; word++)
        seen[tables->concepts[words->each[word].number]] = true;
    for (int concept = 0; concept < CONCEPTS; concept++)
        if (seen[concept]) sum += tables->context[concept];
    return sum;
}

/* `opening` is the gap before the sentence, or null if no word is in view there. */
static void mark_layout(const Words *words, Bounds sentence, const Span *opening, bool *traits) {
    const uint8_t *folded = words->folded;
    Span closing = {words->each[sentence.after - 1].end, words->each[sentence.after].start};
    Py_ssize_t stop = closing.start;
    while (stop < closing.end && is_one_of(folded[stop], "\"')")) stop++;
    bool starts_line = !opening || folded[opening->end - 1] == '\n';
    traits[QUESTION] = closing.start < closing.end && folded[closing.start] == '?';
    traits[FULL_STOP] = stop < closing.end && is_one_of(folded[stop], ".!");
    traits[OPENS_A_FIELD] = opening && !holds(folded, *opening, '\n') && !is_one_of(folded[opening->start], ".!?");
    traits[OWN_LINE] = starts_line && (closing.end == words->size || holds(folded, closing, '\n'));
    traits[SHORT] = sentence.after - sentence.first < 4;
}

static int topic_mark(const Tables *tables, const Words *words, Bounds sentence, Bounds near) {
    int64_t own[TOPIC_SIZE] = {0}, other[TOPIC_SIZE] = {0}, own_square = 0, other_square = 0, product = 0;
    for (Py_ssize_t word = near.first; word < near.after; word++) {
        int64_t *sums = sentence.first <= word && word < sentence.after ? own : other;
        for (int at = 0; at < TOPIC_SIZE; at++) sums[at] += tables->topics[words->each[word].number * TOPIC_SIZE + at];
    }
    for (int at = 0; at < TOPIC_SIZE; at++) {
        own_square += own[at] * own[at];
        other_square += other[at] * other[at];
        product += own[at] * other[at];
    }
    double nearness = (double)product / sqrt((double)(own_square * other_square + 1));
    return FAR_OFF_TOPIC + (nearness >= 0.1) + (nearness >= 0.3) + (nearness >= 0.55);
}

static bool starts_a_word(const Tables *tables, const uint8_t *folded, Span side, uint64_t stem) {
    for (Py_ssize_t at = side.start; at + SHORT_STEM <= side.end; at++)
        if (tables->words_only[folded[at]] == stem >> 8 * (SHORT_STEM - 1) &&
            (at == side.start || !is_letter(tables, folded[at - 1])) &&
            small_letters(tables, folded + at, SHORT_STEM) == stem)
            return true;
    return false;
}

/* Of the sentence's long words, how many different ones stand beside it too: none, one, or two for more. */
static int shared_stems(const Tables *tables, const Words *words, Bounds sentence, const Span *sides) {
    const uint8_t *folded = words->folded;
    uint64_t shared = 0;
    for (const Word *word = words->each + sentence.first; word < words->each + sentence.after; word++) {
        if (word->end - word->start < SHORT_STEM) continue;
        uint64_t stem = small_letters(tables, folded + word->start, SHORT_STEM);
        if (stem == shared) continue;
        if (starts_a_word(tables, folded, sides[0], stem) || starts_a_word(tables, folded, sides[1], stem)) {
            if (shared) return 2;
            shared = stem;
        }
    }
    return shared != 0;
}

static void mark_fit(const Tables *tables, const Words *words, Bounds sentence, Bounds near, bool *traits) {
    Py_ssize_t others = (near.after - near.first) - (sentence.after - sentence.first), code = 0;
    if (others < 6) {
        traits[ALONE] = true;
        return;
    }
    traits[topic_mark(tables, words, sentence, near)] = true;
    Span own = span_of(words, sentence);
    Span sides[] = {{most(0, own.start - SURROUNDING_BYTES), own.start},
                    {own.end, least(words->size, own.end + SURROUNDING_BYTES)}};
    int shared = shared_stems(tables, words, sentence, sides);
    traits[NO_WORD_SHARED] = shared == 0;
    traits[WORDS_SHARED] = shared > 1;
    for (int side = 0; side < 2; side++)
        for (Py_ssize_t at = sides[side].start; at < sides[side].end; at++)
            code += is_one_of(words->folded[at], "(=;_");
    traits[AMONG_CODE] = 10 * code > others;
}

bool weigh_features(const Tables *tables, const Words *words, Bounds sentence, Sums *sums) {
    const Word *each = words->each;
    Py_ssize_t start = span_of(words, sentence).start, in_view = most(0, start - LEAD_IN_BYTES), lead = sentence.first;
    while (lead > most(0, sentence.first - LEAD_IN_WORDS) && each[lead - 1].end > in_view) lead--;

    Row rows[LEAD_IN_WORDS + MAX_SENTENCE_WORDS] = {{0}};
    bool traits[TRAITS] = {true}; /* the first alone */
    uint64_t concept = 0;
    for (Py_ssize_t index = lead; index < sentence.after; index++) {
        uint64_t *row = rows[LEAD_IN_WORDS + index - sentence.first];
        Span word = {most(each[index].start, in_view), each[index].end};
        Py_ssize_t gap = most(index ? each[index - 1].end : 0, in_view);
        row[MARK] = index == sentence.first ? OPENING : mark_of(tables, words->folded, gap, word);
        if (!describe(tables, words->folded + word.start, word.end - word.start, concept, row)) return false;
        concept = row[CONCEPT];
        if (index >= sentence.first)
            for (int column = MARK; column < COLUMNS; column++) traits[row[column]] = true;
    }

    if (lead < sentence.first) {
        Span opening = {each[sentence.first - 1].end, start};
        uint64_t label = rows[LEAD_IN_WORDS - 1][CONCEPT];
        if (tables->labels[label] && holds(words->folded, opening, ':')) traits[label] = true;
        mark_layout(words, sentence, &opening, traits);
    } else {
        mark_layout(words, sentence, NULL, traits);
    }
    Bounds near = {most(0, sentence.first - SURROUNDING_WORDS),
                   least(words->count, sentence.after + SURROUNDING_WORDS)};
    mark_fit(tables, words, sentence, near, traits);
    sums->own = weigh_runs(tables, rows, sentence.after - sentence.first) + weigh_pairs(tables, traits);
    sums->context = weigh_context(tables, words, near);
    return true;
}
