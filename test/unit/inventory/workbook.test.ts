import { strToU8, zipSync } from 'fflate';
import { expect, it } from 'vitest';
import { MAX_UNPACKED_BYTES } from '../../../lib/inventory/files/limits.ts';
import { readFile } from '../../../lib/inventory/files/read.ts';
import { machine, namesIn, sourceWith } from './support.ts';

const RELATION = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
const FORMATS = { padded: 164, decimals: 2, percent: 9, date: 14 };

const relations = (targets) =>
  `<Relationships>${targets.map(([type, target], n) => `<Relationship Id="r${n}" Type="${RELATION}/${type}" Target="${target}"/>`).join('')}</Relationships>`;

const number = (value, format?) => ({
  xml: `s="${Object.keys(FORMATS).indexOf(format) + 1}"><v>${value}</v>`,
});

function sheetXml({ rows, merge = '' }) {
  const cell = (value, column, line) =>
    value === null
      ? ''
      : `<c r="${'ABCDEFGHIJ'[column]}${line}" ${value.xml ?? `t="inlineStr"><is><t>${value}</t></is>`}</c>`;
  const body = rows.map(
    (row, n) => `<row r="${n + 1}">${row.map((value, column) => cell(value, column, n + 1)).join('')}</row>`,
  );
  return `<worksheet><sheetData>${body.join('')}</sheetData>${merge && `<mergeCells><mergeCell ref="${merge}"/></mergeCells>`}</worksheet>`;
}

function workbook(...sheets) {
  const styles = [0, ...Object.values(FORMATS)].map((id) => `<xf numFmtId="${id}" applyNumberFormat="1"/>`);
  const parts = {
    '_rels/.rels': relations([['officeDocument', 'xl/workbook.xml']]),
    'xl/workbook.xml': `<workbook><sheets>${sheets.map(({ name, state = 'visible' }, n) => `<sheet name="${name}" sheetId="${n + 1}" state="${state}" r:id="r${n}"/>`).join('')}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': relations([
      ...sheets.map((_, n) => ['worksheet', `sheet${n}.xml`]),
      ['styles', 'styles.xml'],
    ]),
    'xl/styles.xml': `<styleSheet><numFmts><numFmt numFmtId="164" formatCode="000"/></numFmts><cellXfs>${styles.join('')}</cellXfs></styleSheet>`,
    ...Object.fromEntries(sheets.map((sheet, n) => [`xl/sheet${n}.xml`, sheetXml(sheet)])),
  };
  return zipSync(Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, strToU8(xml)])));
}

const open = (bytes, spec?) => readFile(bytes, { name: 'f', source: sourceWith(spec) });
const sheet = (name, ...names) => ({ name, rows: [['Name'], ...names.map((one) => [one])] });

it('reads cells as Excel shows them, below a title', async () => {
  const rows = [
    ['Our fleet'],
    [],
    ['Name', 'Rack', 'Firmware', 'Load', 'Bought', 'Serial', 'Spot', 'Sum', 'Note'],
    [
      'a',
      number(7, 'padded'),
      number(1.1, 'decimals'),
      number(0.25, 'percent'),
      number(46083, 'date'),
      number(123456789012),
      { xml: 't="b"><v>1</v>' },
      { xml: '><f>0.1+0.2</f><v>0.30000000000000004</v>' },
    ],
    ['b'],
  ];
  const attributes = {
    firmware: '1.10',
    load: '25%',
    bought: '2026-03-02',
    serial: '123456789012',
    spot: 'TRUE',
    sum: '0.3',
  };
  expect(await open(workbook({ name: 'Fleet', rows, merge: 'B4:B5' }))).toMatchObject({
    title: 'a plain table, in the sheet "Fleet"',
    machines: [machine('a', { rack: '007', attributes }), machine('b', { rack: '007' })],
    rejected: [],
  });
});

it('rejects a row with an error, or with a formula that has no result', async () => {
  const rows = [['Name', 'Rack'], ['a', { xml: 't="e"><v>#N/A</v>' }], ['b', { xml: '><f>A1</f>' }], ['c']];
  const listing = await open(workbook({ name: 'Fleet', rows }));
  expect([namesIn(listing), listing.rejected]).toEqual([
    ['c'],
    [
      { message: 'f:2: cell B2 shows "#N/A"' },
      { message: expect.stringContaining('f:3: cell B3 has a formula') },
    ],
  ]);
});

it('takes the one visible sheet with machines, and does not choose between two', async () => {
  const notes = { name: 'Notes', rows: [['Ask ops first']] };
  expect(
    namesIn(await open(workbook(notes, sheet('Fra', 'a'), { ...sheet('Old', 'x'), state: 'hidden' }))),
  ).toEqual(['a']);
  const two = workbook(sheet('Fra', 'a'), sheet('Ams', 'b'));
  await expect(open(two)).rejects.toThrow('has machines in the sheets "Fra", "Ams"; choose one with --sheet');
  for (const chosen of ['ams', 2]) expect(namesIn(await open(two, { sheet: chosen }))).toEqual(['b']);
  await expect(open(two, { sheet: 'Amst' })).rejects.toThrow('did you mean "Ams"?');
});

it.each([
  [
    'a sheet without names',
    () => workbook({ name: 'vInfo', rows: [['VM', 'CPUs'], ['a']] }),
    'name: attributes.vm',
  ],
  [
    'another archive',
    () => zipSync({ 'a.txt': strToU8('name\na') }),
    'f: is an archive, but no Excel workbook',
  ],
  ['a workbook that is cut short', () => workbook(sheet('Fra', 'a')).subarray(0, 500), 'no Excel workbook'],
  [
    'too much XML',
    () => zipSync({ 'a.xml': new Uint8Array(MAX_UNPACKED_BYTES + 1) }, { level: 0 }),
    'unpacked, it is larger than',
  ],
])('refuses %s', async (_what, bytes, message) => {
  await expect(open(bytes())).rejects.toThrow(message);
});
