/* SPDX-License-Identifier: BSD-3-Clause */
#include "store.h"

#ifdef __x86_64__

enum {
    REX = 0x40,
    REX_WIDE = 0x08,
    REX_HIGH_REGISTER = 0x04,
    MOV_TO_MEMORY = 0x89,
    BASE_IN_NEXT_BYTE = 4,
    BASE_ABSENT = 5,
};

/* The length of the ModRM byte, and of the index byte and displacement that it calls for. */
static int operand_bytes(const uint8_t *operand)
{
    int mode = operand[0] >> 6;
    int indexed = (operand[0] & 7) == BASE_IN_NEXT_BYTE;
    bool far = mode == 2 || (mode == 0 && (operand[indexed] & 7) == BASE_ABSENT);

    return 1 + indexed + (far ? 4 : mode);
}

bool store_skip(ucontext_t *machine, uint32_t *value)
{
    static const int by_number[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                    REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t *registers = machine->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    uint8_t prefix = (code[0] & 0xf0) == REX ? *code++ : 0;

    if (code[0] != MOV_TO_MEMORY || (prefix & REX_WIDE)) {
        return false;
    }
    *value = (uint32_t)registers[by_number[(code[1] >> 3 & 7) + (prefix & REX_HIGH_REGISTER) * 2]];
    registers[REG_RIP] = (greg_t)(code + 1 + operand_bytes(code + 1));
    return true;
}

#else

bool store_skip(ucontext_t *machine, uint32_t *value)
{
    (void)machine;
    (void)value;
    return false;
}

#endif
