"""The order of requests. A server can reuse a prefix only once it has computed it, so prompts
that start alike go one after another in a lane, and different lanes run side by side."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from os.path import commonprefix
from threading import Lock

from icl_eval.backbones.protocol import Request
from icl_eval.prompting.messages import image_paths, text_of

# Prompts that agree for this long, past what all share, start with the same example.
OPENING_CHARACTERS = 200


class Lanes:
    def __init__(self, requests: Iterable[Request]) -> None:
        groups: dict[str, list[Request]] = defaultdict(list)
        for request in requests:
            groups[request.group or request.id].append(request)
        longest = {name: max(map(_flat, group), key=len) for name, group in groups.items()}
        shared = len(commonprefix(list(longest.values())))  # noqa: RUF071 (Text, not paths.)
        lanes: dict[str, deque[Request]] = defaultdict(deque)
        for name in sorted(groups, key=longest.__getitem__):
            lanes[longest[name][shared : shared + OPENING_CHARACTERS]].extend(groups[name])
        self.size = sum(map(len, lanes.values()))
        self._waiting = deque(lanes.values())
        self._held: list[deque[Request]] = []
        self._lock = Lock()

    def follow(self) -> Iterator[Request]:
        """One worker's requests. With no lane left, it takes over half of the longest one."""
        own: deque[Request] = deque()
        with self._lock:
            self._held.append(own)
        while True:
            with self._lock:
                if not own and self._waiting:
                    own.extend(self._waiting.popleft())
                elif not own:
                    other = max(self._held, key=len)
                    own.extendleft(other.pop() for _ in range((len(other) + 1) // 2))
                if not own:
                    return
                request = own.popleft()
            yield request


def _flat(request: Request) -> str:
    return "".join("".join(image_paths([turn])) + text_of(turn) for turn in request.messages)
