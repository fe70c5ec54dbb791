// Fetch the page again and again, and replace only the parts that have changed.
async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const now = fresh.getElementById(part.id);
      if (now.innerHTML !== part.innerHTML) part.replaceChildren(...now.childNodes);
    }
    document.title = fresh.title;
    document.getElementById("cut-off").hidden = true;
  } catch {
    document.getElementById("cut-off").hidden = false;
  }
  setTimeout(refresh, 500);
}
setTimeout(refresh, 500);
