#include <stdio.h>

int main(void)
{
    return puts("actions-cached " PRODUCT_VERSION) < 0;
}
