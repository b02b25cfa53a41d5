/* The floor: loop COUNT FOLDER SERVER... makes echo calls, checks each, and writes each reply to FOLDER unless that is -. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int requests[2], replies[2];
    if (argc < 4 || pipe(requests) || pipe(replies)) return 2;
    if (fork() == 0) {
        dup2(requests[0], STDIN_FILENO);
        dup2(replies[1], STDOUT_FILENO);
        close(requests[1]);
        execv(argv[3], argv + 3);
        return 2;
    }
    close(replies[1]);
    FILE *from_server = fdopen(replies[0], "r");
    char reply[512], expected[64], path[4096];
    dprintf(requests[1], "{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\"}\n");
    if (!fgets(reply, sizeof reply, from_server)) return 1;
    for (int number = 1; number <= atoi(argv[1]); number++) {
        snprintf(expected, sizeof expected, "\"hello %d\"", number);
        dprintf(requests[1], "{\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"tools/call\","
                             "\"params\":{\"name\":\"echo\",\"arguments\":{\"text\":%s}}}\n", number, expected);
        if (!fgets(reply, sizeof reply, from_server) || !strstr(reply, expected)) return 1;
        if (strcmp(argv[2], "-") != 0) {
            snprintf(path, sizeof path, "%s/%d.json", argv[2], number);
            FILE *file = fopen(path, "w");
            if (!file || fputs(reply, file) < 0 || fclose(file)) return 1;
        }
    }
    close(requests[1]);
    wait(NULL);
    printf("%s passed\n", argv[1]);
    return 0;
}
