// Documents that between them use every field, alternative, choice and bound of a JSON Schema.

/** Tried against each pattern. */
const TEXTS = [
  ...['a', 'Some_name.1-b', 'any text, 東京', 'example.com/', 'example.com/x*', 'eu-central-1'],
  ...['0', '90s', '1h30m', '1.5h', '250ms', '1%', '100%', '00:00', '23:59'],
  ...['https://127.0.0.1/netbox', 'http://localhost:8000', '-----BEGIN CERTIFICATE-----'],
  ...['2020-02-29T00:00:00Z', '2020-01-01T00:00:00.123456+01:00'],
];

function objects({ properties = {}, required = [], additionalProperties = true }) {
  const least = Object.fromEntries(required.map((name) => [name, samplesOf(properties[name])[0]]));
  const fields = Object.entries({ ...properties, anyOther: additionalProperties });
  return [
    least,
    ...fields.flatMap(([name, one]) => samplesOf(one).map((value) => ({ ...least, [name]: value }))),
  ];
}

const BY_TYPE = {
  object: objects,
  array: ({ items, minItems }) => [...samplesOf(items).map((one) => [one]), ...(minItems ? [] : [[]])],
  string: ({ pattern = '', minLength }) =>
    [...TEXTS.slice(0, pattern ? undefined : 3), ...(minLength ? [] : [''])].filter((text) =>
      RegExp(pattern).test(text),
    ),
  integer: ({ minimum = -1, maximum = 1000 }) => [minimum, maximum],
  number: ({ minimum = -1, maximum = 1000 }) => [minimum, minimum + 0.5, maximum],
  boolean: () => [true, false],
  null: () => [null],
};

/** The first sample is the least that will do. Each other one differs from it in one place. */
export function samplesOf(schema) {
  if (schema === false || schema.not) return [];
  if (schema.const !== undefined) return [schema.const];
  if (schema.enum) return schema.enum;
  const alternatives = schema.anyOf ?? schema.oneOf ?? schema.allOf?.map(({ then }) => then);
  if (alternatives) return alternatives.flatMap(samplesOf);
  if (!schema.type) return ['a', 1, { a: [null] }];
  return [schema.type].flat().flatMap((type) => BY_TYPE[type](schema));
}
