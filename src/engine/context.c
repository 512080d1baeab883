#include "engine/context.h"

bool nxl_context_generate_nonce(nxl_context *context, char nonce[NXL_NONCE_LENGTH])
{
    if (!context->entropy_length) {
        if (!context->fill_random(context->entropy, sizeof context->entropy))
            return false;
        context->entropy_length = sizeof context->entropy;
    }
    context->entropy_length -= NXL_NONCE_LENGTH / 2;
    nxl_encode_hex(nonce, context->entropy + context->entropy_length, NXL_NONCE_LENGTH / 2);
    return true;
}
