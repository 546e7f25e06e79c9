// Spreadsheet behaviour for a table of fields: pasting a range, moving by row, and filling down.

export function connectGrid(table) {
  const rows = [...table.tBodies[0].rows].map((row) => [...row.querySelectorAll("[name=cell]")]);
  const locateField = (field) => {
    const row = field.closest("tr").sectionRowIndex;
    return [row, rows[row].indexOf(field)];
  };

  table.onpaste = (event) => {
    const [firstRow, firstColumn] = locateField(event.target);
    const lines = event.clipboardData.getData("text/plain").replace(/\r?\n$/, "").split(/\r?\n/);
    if (lines.length === 1 && !lines[0].includes("\t")) return;
    event.preventDefault();
    for (const [row, line] of lines.entries()) {
      for (const [column, text] of line.split("\t").entries()) {
        const field = rows[firstRow + row]?.[firstColumn + column];
        if (field) field.value = text.trim().toLowerCase();
      }
    }
  };

  table.onkeydown = (event) => {
    const offset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!offset || !event.target.matches("input")) return;
    event.preventDefault();
    const [row, column] = locateField(event.target);
    rows[row + offset]?.[column].select();
  };

  table.closest("form").querySelector("[data-fill]")?.addEventListener("click", () => {
    for (const [row, fields] of rows.entries()) {
      for (const [column, field] of fields.entries()) field.value ||= rows[row - 1]?.[column].value ?? field.dataset.last;
    }
  });
}
