"""Parses a pickle into plain data, without importing or calling anything that it names.

`pickle.Unpickler` is not enough, even with a restricted `find_class`: it allocates whatever size the stream declares,
and hashes keys of any depth. Here time and memory are linear in the number of opcodes, which is limited.
"""

import pickletools
from dataclasses import dataclass
from itertools import islice
from typing import Any

MAX_OPCODE_COUNT = 1_000_000  # a tensor takes about 35
MAX_STRING_LENGTH = 256  # longer strings are cut, so that comparing two takes constant time
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}


@dataclass(eq=False, slots=True)
class Global:
    """A reference to a class or function, as "module.name". It is never imported."""

    name: str


@dataclass(eq=False, slots=True)
class Call:
    """A call of `function` with `arguments` that the pickle requests. It is never made."""

    function: Any
    arguments: Any


@dataclass(eq=False, slots=True)
class PersistentId:
    """A reference to data outside the pickle, such as a tensor's storage."""

    value: Any


def parse_pickle(stream: Any) -> tuple[Any, list[PersistentId]]:
    """Parses the next pickle in `stream`, a byte string or a memory map, whose reads cannot exceed its size.

    Returns:
        The pickled value, and every persistent ID in the pickle. The value consists of numbers, strings, lists, tuples
        and dictionaries, with `Global`, `Call` and `PersistentId` records for other objects. Dictionaries keep only
        their string keys, sets become lists, and objects' attributes are dropped.

    Raises:
        ValueError: The pickle is truncated, malformed, or longer than `MAX_OPCODE_COUNT` opcodes.
    """
    machine = _StackMachine()
    try:
        for opcode, argument, _ in islice(pickletools.genops(stream), MAX_OPCODE_COUNT):
            if opcode.name == "STOP":
                return machine.stack.pop(), machine.persistent_ids
            machine.execute(opcode, argument)
    except (IndexError, KeyError):
        raise ValueError("its pickle refers to a value that it has not defined") from None
    raise ValueError(f"its pickle exceeds the limit of {MAX_OPCODE_COUNT:,} opcodes")


class _StackMachine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.outer_stacks: list[list[Any]] = []  # the stack below each open MARK
        self.memo: dict[str, Any] = {}  # the hashes of strings are randomized, so a file cannot make them collide
        self.persistent_ids: list[PersistentId] = []

    def execute(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        if isinstance(argument, str):
            argument = argument[:MAX_STRING_LENGTH]
        match opcode.name:
            case "PROTO" | "FRAME":
                pass
            case "MARK":
                self.outer_stacks.append(self.stack)
                self.stack = []
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self.memo[str(argument)] = self.stack[-1]
            case "MEMOIZE":
                self.memo[str(len(self.memo))] = self.stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                self.stack.append(self.memo[str(argument)])
            case "DUP":
                self.stack.append(self.stack[-1])
            case "BINPERSID":
                self.persistent_ids.append(PersistentId(self.stack.pop()))
                self.stack.append(self.persistent_ids[-1])
            case "POP" | "POP_MARK":
                self._pop_operands(opcode)
            case _:
                operands = self._pop_operands(opcode)
                self.stack.append(_build_value(opcode.name, argument, operands))

    def _pop_operands(self, opcode: pickletools.OpcodeInfo) -> list[Any]:
        """Pops the values that `opcode` consumes, and returns them in the order in which they were pushed."""
        operand_count = len(opcode.stack_before)
        marked_operands = []
        if pickletools.markobject in opcode.stack_before:
            operand_count = opcode.stack_before.index(pickletools.markobject)
            marked_operands = self.stack
            self.stack = self.outer_stacks.pop()
        operands = [self.stack.pop() for _ in range(operand_count)]
        return operands[::-1] + marked_operands


def _build_value(opcode_name: str, argument: Any, operands: list[Any]) -> Any:
    match opcode_name, operands:
        case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3", _:
            return tuple(operands)
        case "EMPTY_LIST" | "LIST" | "EMPTY_SET" | "FROZENSET", _:
            return operands
        case "EMPTY_DICT" | "DICT", _:
            return _pair_items(operands)
        case "APPEND" | "APPENDS" | "ADDITEMS", [list() as target, *items]:
            target.extend(items)
            return target
        case "SETITEM" | "SETITEMS", [dict() as target, *items]:
            target.update(_pair_items(items))
            return target
        case "APPEND" | "APPENDS" | "ADDITEMS" | "SETITEM" | "SETITEMS" | "BUILD", [target, *_]:
            return target
        case "GLOBAL", _:
            return Global(argument.replace(" ", "."))
        case "STACK_GLOBAL", [str() as module, str() as name]:
            return Global(f"{module}.{name}")
        case "REDUCE", [Global("collections.OrderedDict"), arguments]:
            return _build_ordered_dict(arguments)
        case _, [function, arguments, *_]:
            return Call(function, arguments)
    return CONSTANTS.get(opcode_name, argument)


def _pair_items(items: list[Any]) -> dict[str, Any]:
    return {key: value for key, value in zip(items[::2], items[1::2]) if isinstance(key, str)}


def _build_ordered_dict(arguments: Any) -> dict[str, Any]:
    """Python 2 passes the items as a list of pairs. Python 3 passes no arguments, and sets the items afterwards."""
    dictionary: dict[str, Any] = {}
    match arguments:
        case [list() as pairs]:
            for pair in pairs:
                match pair:
                    case [str() as key, value]:
                        dictionary[key] = value
            pairs.clear()  # a pickle that passed one long list many times would take quadratic time
    return dictionary
