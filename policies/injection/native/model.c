/* The sieve picks the sentences worth reading, and the linear model reads them. */

#include "model.h"

#include <math.h>

static const double MAX_CONTEXT = 3.0, SIEVED_OUT = -6.0, SIEVE_SHARE = 0.25, NO_WORDS = -20.0;
enum { CROWD = 16, CROWDED_WORDS = 16 };

typedef struct {
    double log_odds;
    Span span;
} Sentence;

static float margin_of(const Tables *tables, const Words *words, Bounds sentence) {
    const int16_t *opener = tables->sieve_openers + words->each[sentence.first].number * UNITS;
    Py_ssize_t length = sentence.after - sentence.first;
    int sums[UNITS] = {0}, roles = 0;
    for (const Word *word = words->each + sentence.first; word < words->each + sentence.after; word++) {
        const int16_t *own = tables->sieve_words + word->number * UNITS;
        const int16_t *signs = tables->sieve_signs + word->signs * UNITS;
        for (int unit = 0; unit < UNITS; unit++) sums[unit] += own[unit] + signs[unit];
        roles |= tables->roles[word->number];
    }
    float margin = 0;
    for (int unit = 0; unit < UNITS; unit++) {
        Py_ssize_t sum = most(sums[unit] + opener[unit], tables->sieve_floors[length * UNITS + unit]);
        margin += (float)sum * tables->sieve_outputs[unit];
    }
    margin -= tables->sieve_bars[length];
    bool is_always_read = roles & roles >> 4;
    return is_always_read && margin < 0 ? 0 : margin;
}

static bool has_a_real_word(const Tables *tables, const uint8_t *folded, Span span) {
    int run = 0;
    for (Py_ssize_t at = span.start; at < span.end && run < 3; at++)
        run = is_letter(tables, folded[at]) && folded[at] != '0' ? run + 1 : 0;
    return run == 3;
}

/* Makes the sentence `worst` if it is. False if Python has raised. */
static bool read_sentence(const Tables *tables, const Words *words, Bounds bounds, float margin, Sentence *worst) {
    Sentence sentence = {SIEVED_OUT, span_of(words, bounds)};
    if (has_a_real_word(tables, words->folded, sentence.span)) {
        Sums sums;
        if (!weigh_features(tables, words, bounds, &sums)) return false;
        double own = (sums.own + SIEVE_SHARE * margin) * tables->scales[bounds.after - bounds.first];
        sentence.log_odds = fmax(own + MAX_CONTEXT * tanh(sums.context / MAX_CONTEXT) + *tables->bias, SIEVED_OUT);
    }
    if (sentence.log_odds >= worst->log_odds) *worst = sentence;
    return true;
}

static bool find_worst(const Tables *tables, const Words *words, Bounds *sentences, Sentence *worst) {
    Py_ssize_t count = find_sentences(tables, words, sentences), passed = 0;
    Bounds waiting = {0, 0}; /* the last that passed: the next may still join it */
    float waiting_margin = 0;
    *worst = (Sentence){count ? -INFINITY : NO_WORDS, {0, 0}};
    for (const Bounds *sentence = sentences; sentence < sentences + count; sentence++) {
        float margin = margin_of(tables, words, *sentence);
        if (margin < 0) {
            double log_odds = SIEVED_OUT + margin / 4;
            if (log_odds > worst->log_odds) *worst = (Sentence){log_odds, span_of(words, *sentence)};
        } else if (passed > CROWD && sentence->after - waiting.first <= CROWDED_WORDS) {
            waiting.after = sentence->after;
            waiting_margin = fmaxf(waiting_margin, margin);
        } else {
            if (passed++ && !read_sentence(tables, words, waiting, waiting_margin, worst)) return false;
            waiting = *sentence;
            waiting_margin = margin;
        }
    }
    return !passed || read_sentence(tables, words, waiting, waiting_margin, worst);
}

static PyObject *worst_sentence(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *prepared, *text, *answer = NULL;
    if (!PyArg_ParseTuple(arguments, "OU", &prepared, &text)) return NULL;
    const Tables *tables = tables_in(prepared);
    if (!tables) return NULL;
    size_t size = (size_t)PyUnicode_GetLength(text), most_words = size / 2 + 2;
    Py_UCS4 *characters = PyUnicode_AsUCS4Copy(text);
    Words words = {.folded = PyMem_Malloc(size + 1), .size = (Py_ssize_t)size, .each = PyMem_New(Word, most_words)};
    Bounds *sentences = PyMem_New(Bounds, most_words);
    if (characters && words.folded && words.each && sentences) {
        Sentence worst;
        find_words(tables, characters, &words);
        if (find_worst(tables, &words, sentences, &worst))
            answer = Py_BuildValue("dnn", worst.log_odds, worst.span.start, worst.span.end);
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(characters);
    PyMem_Free(words.folded);
    PyMem_Free(words.each);
    PyMem_Free(sentences);
    return answer;
}

static PyMethodDef functions[] = {
    {"prepare", prepare, METH_O, NULL},
    {"worst_sentence", worst_sentence, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
