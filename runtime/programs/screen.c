/* The gate process that keeps a command's screen. See runtime/wire/screen.h. */
#include <unistd.h>

#include "runtime/confine/gate.h"
#include "runtime/untrusted/screen/relay.h"

int main(void)
{
    gate_confine();
    _exit(screen_serve(GATE_CHANNEL));
}
