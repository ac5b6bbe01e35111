package packets

import "syscall"

const moreFollows = syscall.MSG_MORE | syscall.MSG_NOSIGNAL
