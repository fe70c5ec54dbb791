// Fetch the page again and again, and replace only the parts that have changed.
async function refresh() {
  const cutOff = document.getElementById("cut-off");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const now = fresh.getElementById(part.id);
      if (now.innerHTML !== part.innerHTML) part.replaceChildren(...now.childNodes);
    }
    document.title = fresh.title;
    cutOff.hidden = true;
  } catch {
    cutOff.textContent = "innocap watch does not answer, so this page is out of date.";
    cutOff.hidden = false;
  }
  setTimeout(refresh, 500);
}
setTimeout(refresh, 500);
