// Taking things from the page: to the clipboard, to a file, and in forms that a shell or spreadsheet leaves alone.

let noticeTimer;

function notify(message) {
  const notice = document.querySelector("#notice");
  notice.textContent = message;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), 2500);
}

async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    notify("Copied");
  } catch {
    getSelection().selectAllChildren(code);
    notify("The browser keeps its clipboard shut. The command is selected, for you to copy.");
  }
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function shellLine(words) {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`)).join(" ");
}

// As `write_csv` in frames.py: text that a spreadsheet would run as a formula gets an apostrophe in front.
function csvCell(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : String(value);
  const isFormula = /^([+\-@\t\r\n]|\s*=)/.test(value) && !/^-\d+$/.test(value);
  const text = isFormula ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
