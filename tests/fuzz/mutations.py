"""Small random changes to texts, syntax trees, JSON, protobuf messages, archives and bytes."""

import ast
import copy
import io
import json
import pickletools
import re
import struct
import warnings
import zipfile

INTEGERS = [0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 33, -1, -1, -2, -7, 256, 65537, 2**31 - 1, 2**31, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.5, 1e-45, 1e39, 1e308, float("inf"), float("nan")]
NUMBERS = [*map(str, INTEGERS), "0.0", "0.5", "-1.5", "1e39", "1e999", str(2**64), "9" * 400, "9" * 5000]
WORDS = ["", "n", "é", "a b", "\\", '"', "*/", "\n", "\0", "\ud800", "²", "٣", "%s", "{0}", "main", "x" * 300]
WORDS += ["bool", "int8", "uint64", "float16", "float64", "float32x4", "int32x0", "handle", "void", "shared", "local"]
EXPRESSIONS = ["None", "True", "()", "[]", "{}", "...", "[[]]", "(1, None)", "{1: 2}", "lambda: 0", "1j", "b'a'", "T"]
_TOKEN = re.compile(r'"[^"\n]*"|\d+\.?\d*|[%@]?\w+|\s+|.', re.DOTALL)


def bytes_changed(rng, data):
    at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 1, 2, 4, 8, 64])
    new = rng.choice([b"", rng.randbytes(length), b"\xff" * length, bytes(length), data[at : at + length] * 2])
    return data[:at] if rng.random() < 0.05 else data[:at] + new + data[at + length :]


def tokens_changed(rng, text, donor):
    """Mostly a token for another of its kind, so that the text still has a chance of being read."""
    tokens = _TOKEN.findall(text) or ["x"]
    kind = rng.choice([r"\d", r"\d", '"', r"[^\W\d]", r"[^\W\d]", "[%@]", r"\S"])
    at = rng.choice([at for at, token in enumerate(tokens) if re.match(kind, token)] or [0])
    alike = [token for token in _TOKEN.findall(rng.choice([text, donor])) if re.match(kind, token)]
    unusual = {r"\d": NUMBERS, '"': [json.dumps(word) for word in WORDS]}.get(kind, [*WORDS, *EXPRESSIONS, *NUMBERS])
    tokens[at] = rng.choice(rng.choice([alike or unusual, unusual]))
    return "".join(tokens)


def lines_changed(rng, text, donor):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    other = rng.choice(rng.choice([text, donor]).split("\n"))
    lines[at : at + 1] = rng.choice([[], [lines[at]] * 2, [other], [lines[at], other]])
    return "\n".join(lines)


def brackets_changed(rng, text, donor):
    """For languages other than Python: a list, or a `name=value`, for another."""
    pattern = rng.choice([r"\[[^][]*\]", r"\([^()]*\)", r"\w+ ?= ?(\[[^][]*\]|[^,()<>\n]+)", r"[\w.]+(?= ?[(<])"])
    ours, theirs = (list(re.finditer(pattern, each)) for each in (text, rng.choice([text, donor])))
    if not ours or not theirs:
        return tokens_changed(rng, text, donor)
    old = rng.choice(ours)
    return text[: old.start()] + rng.choice(theirs)[0] + text[old.end() :]


def tree_changed(rng, text, donor):
    """One subtree of a Python text is removed, repeated, or replaced by another of its class."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree, other = ast.parse(text), ast.parse(rng.choice([text, text, donor]))
        places = [(node, name) for node in ast.walk(tree) for name, value in ast.iter_fields(node) if _is_code(value)]
        arguments = [place for place in places if isinstance(place[0], ast.keyword | ast.Subscript | ast.BinOp)]
        parent, name = rng.choice(rng.choice([places, places, arguments or places]))
        value = getattr(parent, name)
        if isinstance(value, list):
            at = rng.randrange(len(value))
            new = _replacement(rng, value[at], other)
            value[at : at + 1] = rng.choice([[], [value[at]] * 2, [new], [new], [value[at], new]])
        else:
            setattr(parent, name, _replacement(rng, value, other))
        return ast.unparse(ast.fix_missing_locations(tree))
    except (SyntaxError, ValueError, IndexError):  # it is no longer Python
        return tokens_changed(rng, text, donor)


def _is_code(value):
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, ast.expr | ast.stmt | ast.keyword | ast.arg | ast.operator | ast.cmpop)


def _replacement(rng, old, tree):
    if isinstance(old, ast.operator | ast.cmpop):
        return rng.choice(type(old).__base__.__subclasses__())()
    if isinstance(old, ast.expr) and rng.random() < 0.3:
        return ast.parse(rng.choice([*EXPRESSIONS, *NUMBERS[:-1], *map(ascii, WORDS)]), mode="eval").body
    kind = type(old) if rng.random() < 0.6 or type(old).__base__ is ast.AST else type(old).__base__
    return copy.deepcopy(rng.choice([node for node in ast.walk(tree) if isinstance(node, kind)] or [old]))


def json_changed(rng, text):
    try:
        root = [json.loads(text)]
    except ValueError:
        return tokens_changed(rng, text, text)
    places, pending = [], [root]
    while pending:
        holder = pending.pop()
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        pending += [holder[key] for key in keys if isinstance(holder[key], list | dict)]
    decisive = [place for place in places if str(place[1]).startswith(("as_", "target", "arg")) or place[1] in (0, 1)]
    holder, key = rng.choice(rng.choice([places, decisive]))
    old = holder[key]
    alike = [each[at] for each, at in places if type(each[at]) is type(old) and (at == key or rng.random() < 0.05)]
    unusual = INTEGERS if type(old) is int else [None, True, [], {}, *rng.choice([INTEGERS, FLOATS, WORDS])]
    holder[key] = copy.deepcopy(rng.choice(rng.choice([alike, unusual])))
    if holder is not root and rng.random() < 0.15:
        del holder[key]
    return json.dumps(root[0])


def message_changed(rng, model, donor):
    """One field of a protobuf message, at any depth, in place."""
    messages = _messages(model)
    attributes = [each for each in messages if each.DESCRIPTOR.name in ("AttributeProto", "TensorProto")]
    message = rng.choice(rng.choice([messages, attributes or messages]))
    present = [field for field, _ in message.ListFields() if field.name not in ("name", "type") or rng.random() < 0.3]
    field = rng.choice(present if present and rng.random() < 0.8 else list(message.DESCRIPTOR.fields))
    old = getattr(message, field.name)
    is_list, relatives = hasattr(old, "extend"), _messages(rng.choice([model, donor]))
    if field.message_type:
        alike = [copy.deepcopy(each) for each in relatives if field.message_type is each.DESCRIPTOR]
    else:
        values = [getattr(each, field.name) for each in relatives if each.DESCRIPTOR is message.DESCRIPTOR]
        alike = [item for value in values for item in value] if is_list else values
        alike = rng.choice([alike, alike if field.type == field.TYPE_STRING else [], _unusual(rng, field, old)])
        alike = alike or _unusual(rng, field, old)
    try:
        if not alike or rng.random() < 0.1:
            message.ClearField(field.name)
        elif is_list:
            items, at = [copy.deepcopy(each) for each in old], rng.randrange(len(old) + 1)
            items[at : at + rng.choice([0, 1, 1])] = rng.choice([[], [rng.choice(alike)], [rng.choice(alike)]])
            message.ClearField(field.name)
            getattr(message, field.name).extend(items)
        elif field.message_type:
            old.CopyFrom(rng.choice(alike))
        else:
            setattr(message, field.name, rng.choice(alike))
    except ValueError:  # the value does not fit the field
        pass


def _messages(message):
    found = [message]
    for field, value in message.ListFields():
        if field.message_type:
            found += [inner for each in (value if hasattr(value, "extend") else [value]) for inner in _messages(each)]
    return found


def _unusual(rng, field, old):
    if field.type == field.TYPE_BYTES:
        return [bytes_changed(rng, old if isinstance(old, bytes) else b"")]
    return {field.TYPE_STRING: WORDS, field.TYPE_FLOAT: FLOATS, field.TYPE_DOUBLE: FLOATS}.get(field.type, INTEGERS)


def pickle_changed(rng, data):
    try:
        starts = [position for _, _, position in pickletools.genops(data)]
    except ValueError:
        return bytes_changed(rng, data)
    opcodes = [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)], strict=True)]
    number = b"\x8a\x08" + struct.pack("<q", rng.choice(INTEGERS))
    opcodes[rng.randrange(len(opcodes))] = rng.choice([b"", b"N", number, number, rng.choice(opcodes)])
    return b"".join(opcodes)


def archive_changed(rng, data, endings, change):
    """One member whose name ends so is changed by `change(name, content)`, or any is left out."""
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        members = {name: old.read(name) for name in old.namelist()}
    wanted = [name for name in members if name.endswith(endings)]
    if members:
        name = rng.choice(wanted if wanted and rng.random() < 0.9 else list(members))
        members[name] = change(name, members[name])
        if rng.random() < 0.03:
            del members[name]
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name, content in members.items():
            new.writestr(zipfile.ZipInfo(name), content, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    return stream.getvalue()
