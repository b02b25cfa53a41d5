// Opens an HTML report in Chromium and prints what it finds as JSON: node inspect-report.js REPORT FILTER [SCREENSHOT]
const { execSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/**
 * Filters the conversations for the unmet ones, and opens the first.
 * @param {import("playwright-core").Page} page
 * @param {string | undefined} screenshot
 * @returns {Promise<object>}
 */
async function inspectConversations(page, screenshot) {
  const shown = page.locator("#conversations details:not([hidden])");
  const rows = await shown.count();
  await page.selectOption("#conversations select", "unmet");
  await shown.first().locator("summary").click();
  const image = shown.first().locator("img").first();
  await image.scrollIntoViewIfNeeded();
  const showsImage = await image.evaluate((element) => element.decode().then(() => element.naturalWidth > 0));
  if (screenshot) await page.screenshot({ path: `${screenshot}-conversation.png` });
  return { rows, unmet: await shown.count(), speakers: await shown.first().locator(".turn > span").allInnerTexts(), showsImage };
}

/**
 * @param {string} report
 * @param {string} filter
 * @param {string | undefined} screenshot
 * @returns {Promise<void>}
 */
async function inspect(report, filter, screenshot) {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  const page = await browser.newPage({ viewport: { width: 1100, height: 800 } });
  /** @type {string[]} */
  const problems = [];
  const url = pathToFileURL(report).href;
  page.on("request", (request) => request.url() === url || request.url().startsWith("data:") || problems.push(request.url()));
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  await page.goto(url);

  const backgrounds = new Set();
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    if (screenshot) await page.screenshot({ path: `${screenshot}-${colorScheme}.png`, fullPage: true });
  }
  const shown = page.locator("#calls details:not([hidden])");
  const rows = await shown.count();
  await page.fill("#calls input", filter);
  await shown.first().locator("summary").click();
  const seen = {
    ...(await page.evaluate(() => ({
      pwned: "pwned" in window,
      scripts: document.scripts.length,
      verdict: document.querySelector(".verdict").textContent,
      images: [...document.images].filter((image) => image.naturalWidth > 0).length,
      charts: [...document.querySelectorAll("svg")].filter((chart) => chart.getBBox().width > 100).length,
    }))),
    problems,
    themes: backgrounds.size,
    rows,
    filtered: await shown.locator("b").allTextContents(),
    opens: await shown.first().locator("pre").isVisible(),
  };
  if (await page.locator("#conversations").count()) seen.conversations = await inspectConversations(page, screenshot);
  console.log(JSON.stringify(seen));
  await browser.close();
}

inspect(process.argv[2], process.argv[3], process.argv[4]);
