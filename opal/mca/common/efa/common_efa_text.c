/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_text.h"

#include <stdbool.h>
#include <stdint.h>

#define INVALID UINT32_MAX

/* Returns the first character, or INVALID with a length of 1. */
static uint32_t decode_utf8(const char *text, size_t *length)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    size_t count = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    *length = 1;
    if (count < 2 || count > 4) {
        return count == 0 ? bytes[0] : INVALID;
    }
    uint32_t character = bytes[0] & 0x7fU >> count;
    for (size_t i = 1; i < count; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return INVALID;
        }
        character = character << 6 | (bytes[i] & 0x3f);
    }
    if (character < least[count] || character > 0x10ffff || character >> 11 == 0xd800 >> 11) {
        return INVALID;
    }
    *length = count;
    return character;
}

/* Control characters, and those that break a line or change its direction. */
static bool is_control(uint32_t character)
{
    return character < ' ' || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

void opal_common_efa_put_json(FILE *out, const char *text)
{
    fputc('"', out);
    for (size_t length; *text; text += length) {
        uint32_t character = decode_utf8(text, &length);
        if (character == INVALID || is_control(character) || *text == '"' || *text == '\\') {
            fprintf(out, "\\u%04x", character == INVALID ? 0xfffd : character);
        } else {
            fwrite(text, 1, length, out);
        }
    }
    fputc('"', out);
}

void opal_common_efa_put_text(FILE *out, const char *text)
{
    for (size_t length; *text; text += length) {
        uint32_t character = decode_utf8(text, &length);
        for (size_t i = 0; i < length; i++) {
            fprintf(out, character == INVALID || is_control(character) ? "\\x%02x" : "%c",
                    (uint8_t)text[i]);
        }
    }
}
