/* `Model.worst_sentence` once more, in C. Each file mirrors the Python module of its name, which has the reasons. */

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    FOLDED_CHARACTERS = 0x1F200,
    MAX_SENTENCE_WORDS = 36,
    STEM_LETTERS = 6,
    STEM_BITS = 20,
    SIGN_SETS = 1 << 16,
    BYTE_PAIRS = 1 << 16,
    UNITS = 8,
    TOPIC_SIZE = 32,
    CONCEPTS = 176,
    GROUPS = 32,
    FIRST_FIELD = CONCEPTS + 2 * GROUPS,
    FIELDS = 64,
    TRAITS = FIRST_FIELD + FIELDS,
    FEATURE_BITS = 19,
    RUNS = 15,
    RUN_WORDS = 5,
    COLUMNS = 5,
};

/* One channel's tables. `compiled.py` says where each comes from, and `tables.c` checks their sizes and contents. */
typedef struct {
    Py_ssize_t numbers; /* how many words the model knows */
    PyObject *vocabulary;
    const uint8_t *folded, *words_only, *ends, *opens, *marks;
    const uint16_t *signs, *stems;
    const uint64_t *stem_hash, *multipliers;
    const uint8_t *concepts, *fields, *endings, *groups, *leads, *labels, *roles;
    const int8_t *topics;
    const int16_t *sieve_words, *sieve_signs, *sieve_openers, *sieve_floors;
    const float *sieve_outputs, *sieve_bars, *hashed, *pairs, *context, *bias;
    const double *scales;
} Tables;

typedef struct {
    Py_ssize_t start, end;
    uint16_t number, signs;
} Word;

typedef struct {
    uint8_t *folded;
    Py_ssize_t size;
    Word *each; /* one more than `count`, which starts at the text's end */
    Py_ssize_t count;
} Words;

typedef struct {
    Py_ssize_t first, after;
} Bounds;

typedef struct {
    Py_ssize_t start, end;
} Span;

/* A sentence's weights, summed. */
typedef struct {
    double own, context;
} Sums;

static inline bool is_letter(const Tables *tables, uint8_t byte) { return tables->words_only[byte] != ' '; }
static inline Py_ssize_t least(Py_ssize_t one, Py_ssize_t other) { return one < other ? one : other; }
static inline Py_ssize_t most(Py_ssize_t one, Py_ssize_t other) { return one > other ? one : other; }

static inline Span span_of(const Words *words, Bounds sentence) {
    return (Span){sentence.first ? words->each[sentence.first].start : 0, words->each[sentence.after].start};
}

/* tables.c */
PyObject *prepare(PyObject *module, PyObject *named);
const Tables *tables_in(PyObject *prepared);

/* sentences.c */
void find_words(const Tables *tables, const Py_UCS4 *text, Words *words);
Py_ssize_t find_sentences(const Tables *tables, const Words *words, Bounds *sentences);

/* features.c: false if Python has raised */
bool weigh_features(const Tables *tables, const Words *words, Bounds sentence, Sums *sums);
