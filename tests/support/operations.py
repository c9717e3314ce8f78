"""Writes random valid operations for any schema."""

import json
from itertools import count

from graphql import (
    get_named_type,
    get_nullable_type,
    is_abstract_type,
    is_enum_type,
    is_input_object_type,
    is_leaf_type,
    is_list_type,
    is_non_null_type,
    is_required_argument,
    is_required_input_field,
)

# Names that would clash with a row's own attributes, if aliases became attributes.
AWKWARD_ALIASES = ["__class__", "__struct_fields__", "field0", "field1", "class", "None", "_"]


class OperationWriter:
    """`samples` has input values by "owner.name", by name, or by the name of their scalar type."""

    def __init__(self, schema, random, samples, depth=4):
        self.schema, self.random, self.samples, self.depth = schema, random, samples, depth
        self.numbers = count()
        self.declarations, self.fragments, self.variables = [], [], {}
        self.unused_aliases = list(AWKWARD_ALIASES)

    def query(self):
        return self.operation("query", self.selections(self.schema.query_type, self.depth))

    def subscription(self, name):
        field = self.schema.subscription_type.fields[name]
        body = self.selections(get_named_type(field.type), self.depth - 1)
        head = f"{self.alias()}: {name}{self.arguments(name, field)}"
        return self.operation("subscription", f"{{ {head} {body} }}")

    def operation(self, kind, body):
        header = f"{kind}({', '.join(self.declarations)})" if self.declarations else kind
        return "\n".join([f"{header} {body}", *self.fragments]), self.variables

    def chance(self, probability):
        return self.random.random() < probability

    def selections(self, parent, depth):
        chosen = [self.selection(parent, depth) for _ in range(self.random.randint(1, 4))]
        return "{ " + " ".join(chosen) + " }"

    def selection(self, parent, depth):
        if is_abstract_type(parent) and (not hasattr(parent, "fields") or self.chance(0.5)):
            member = self.random.choice(self.schema.get_possible_types(parent))
            return "__typename " + self.fragment(member, depth)
        if depth and self.chance(0.1):
            return self.fragment(parent, depth - 1)
        return self.field(parent, depth)

    def fragment(self, on, depth):
        body = self.selections(on, depth)
        if self.chance(0.5):
            return f"... on {on} {self.directive()} {body}"
        name = f"F{next(self.numbers)}"
        self.fragments.append(f"fragment {name} on {on} {body}")
        return " ".join(f"...{name} {self.directive()}" for _ in range(self.random.randint(1, 2)))

    def field(self, parent, depth):
        wants_leaf = depth <= 0 or (depth < self.depth and self.chance(0.55))
        names = [
            name
            for name, field in parent.fields.items()
            if is_leaf_type(get_named_type(field.type)) == wants_leaf and name != "_service"
        ]
        if not names or self.chance(0.03):
            return "__typename"
        name = self.random.choice(names)
        field = parent.fields[name]
        # Members of a union may give one name different types, so there each has its own key.
        needs_alias = field.args or self.in_union(parent) or self.chance(0.15)
        head = (f"{self.alias()}: " if needs_alias else "") + name + self.arguments(name, field)
        # The same key twice, so that the selections merge.
        repeats = 2 if self.chance(0.1) else 1
        inner = get_named_type(field.type)
        return " ".join(
            f"{head} {self.directive()} {'' if wants_leaf else self.selections(inner, depth - 1)}"
            for _ in range(repeats)
        )

    def in_union(self, parent):
        unions = (each for each in self.schema.type_map.values() if hasattr(each, "types"))
        return any(parent in union.types for union in unions)

    def alias(self):
        if self.unused_aliases and self.chance(0.1):
            return self.unused_aliases.pop(self.random.randrange(len(self.unused_aliases)))
        return f"a{next(self.numbers)}"

    def directive(self):
        if not self.chance(0.12):
            return ""
        boolean = self.schema.get_directive("skip").args["if"].type
        condition = self.written(self.chance(0.5), boolean)
        return f"@{self.random.choice(['skip', 'include'])}(if: {condition})"

    def arguments(self, owner, field):
        given = [
            f"{name}: {self.written(self.value(owner, name, argument.type), argument.type)}"
            for name, argument in field.args.items()
            if is_required_argument(argument) or name == "first" or self.chance(0.3)
        ]
        return f"({', '.join(given)})" if given else ""

    def value(self, owner, name, input_type):
        if not is_non_null_type(input_type) and self.chance(0.05):
            return None
        inner = get_nullable_type(input_type)
        if is_list_type(inner):
            length = self.random.choice([0, 1, 1, 2, 6])
            return [self.value(owner, name, inner.of_type) for _ in range(length)]
        if is_input_object_type(inner):
            share = 1.2 / len(inner.fields)
            return {
                key: self.value(inner.name, key, field.type)
                for key, field in inner.fields.items()
                if is_required_input_field(field) or self.chance(share)
            }
        if is_enum_type(inner):
            return self.random.choice(list(inner.values))
        key = next(key for key in (f"{owner}.{name}", name, inner.name) if key in self.samples)
        return self.random.choice(self.samples[key])

    def written(self, value, input_type):
        """The value as a literal, a variable, or a literal with variables inside."""
        inner = get_nullable_type(input_type)
        if self.chance(0.3) or (isinstance(value, dict) and not is_input_object_type(inner)):
            name = f"v{next(self.numbers)}"
            self.declarations.append(f"${name}: {input_type}")
            self.variables[name] = value
            return f"${name}"
        if isinstance(value, list):
            return "[" + ", ".join(self.written(item, inner.of_type) for item in value) + "]"
        if isinstance(value, dict):
            pairs = (f"{key}: {self.written(value[key], inner.fields[key].type)}" for key in value)
            return "{" + ", ".join(pairs) + "}"
        return value if value and is_enum_type(inner) else json.dumps(value)
