// The records of a CSV or TSV file.
import { objectsOf, type SourceSpec } from '../../model/api/source.ts';
import { plural, quote } from '../../util/text.ts';
import { rejected, type Admit } from '../admit.ts';
import { columnKey, type Draft } from '../draft.ts';
import { isNetboxExport, kindOfExport, netboxRowReader } from '../sources/netbox/csv.ts';
import { columnReader, fieldOfTitle, pathOfTitle } from './columns.ts';
import { parseTable, type HeaderScore, type Row } from './csv.ts';
import { LineError, type Entry } from './parsed.ts';

/** A header has a column for the name, under that title or the one that the Source maps to it. */
function headerScore(source: SourceSpec): HeaderScore {
  const mapped = new Set(source.fields?.name?.map(columnKey));
  return (cells) => {
    const fields = cells.map((cell) => (mapped.has(pathOfTitle(cell.trim())) ? 'name' : fieldOfTitle(cell)));
    return fields.includes('name') ? fields.filter(Boolean).length : 0;
  };
}

function refuseRepeatedColumns({ line, cells }: Row): void {
  const paths = cells.map((title) => title && pathOfTitle(title));
  paths.forEach((path, index) => {
    const first = paths.indexOf(path);
    if (!path || first === index) return;
    throw new LineError(
      line,
      `duplicate column ${quote(cells[index] ?? '')}: columns ${first + 1} and ${index + 1}`,
    );
  });
}

function rowReader({ line, cells: titles }: Row, source: SourceSpec): (cells: string[]) => Draft {
  if (!isNetboxExport(titles, source)) return columnReader(titles);
  const objects = objectsOf(source);
  const kind = kindOfExport(titles) ?? (objects.length === 1 ? objects[0] : undefined);
  if (!kind && titles.some((title) => columnKey(title) === 'id')) {
    throw new LineError(
      line,
      'cannot tell devices from virtual machines; export the Rack or VCPUs column too',
    );
  }
  return netboxRowReader(titles, kind ?? 'device');
}

/** Cells that have slipped may have taken the id with them, so such a row has no identity. */
function misfit(cells: string[], width: number): string | undefined {
  if (cells.length < width)
    return `has ${plural(cells.length, 'cell')} where the header has ${width}; is it cut short?`;
  const stray = cells.findIndex((cell, index) => cell && index >= width);
  if (stray < 0) return undefined;
  return `${quote(cells[stray] ?? '')} in column ${stray + 1} has no header; quote a cell that holds the separator`;
}

/** Undefined when the text has no header. */
export function tableEntries(text: string, source: SourceSpec, admit: Admit): Entry[] | undefined {
  const table = parseTable(text, headerScore(source));
  if (!table) return undefined;
  refuseRepeatedColumns(table.header);

  const titles = table.header.cells;
  const width = titles.findLastIndex(Boolean) + 1;
  const read = rowReader(table.header, source);
  const isComment = ({ cells: [first = '', ...rest] }: Row): boolean =>
    first.startsWith('#') && (!rest.some(Boolean) || fieldOfTitle(titles[0] ?? '') === 'name');
  return table.rows
    .filter((row) => !isComment(row))
    .map(({ line, cells }) => ({
      line,
      judge: () => {
        const reason = misfit(cells, width);
        return reason === undefined ? admit(read(cells)) : rejected(reason);
      },
    }));
}
