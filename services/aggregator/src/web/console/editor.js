// Keeps the preview of a task up to date as one types. The server makes it, and escapes its text.
const PAUSE_MS = 300;
const editor = document.getElementById("editor");
const preview = document.getElementById("preview");
let timer;
// A wide task takes a while, so each preview waits for the one before.
let previous = Promise.resolve();
let shownDraft;

async function refresh() {
  const body = new URLSearchParams(new FormData(editor));
  if (body.toString() === shownDraft) {
    return;
  }
  const response = await fetch(`${editor.action}/preview`, { method: "POST", body });
  if (response.redirected) {
    throw new Error("your sign-in has ended. Sign in from another tab, and go on here");
  }
  if (!response.ok) {
    throw new Error(`the server answered with status ${response.status}`);
  }
  preview.innerHTML = await response.text();
  shownDraft = body.toString();
}

function showFailure(error) {
  preview.textContent = `There is no preview: ${error.message}.`;
  shownDraft = undefined;
}

editor.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(() => {
    previous = previous.then(refresh).catch(showFailure);
  }, PAUSE_MS);
});
