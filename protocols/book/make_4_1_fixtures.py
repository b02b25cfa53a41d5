"""Makes the documents and media that Experiment 4-1 reads, in the folder that is its argument."""

import math
import shutil
import struct
import subprocess
import sys
import wave
from pathlib import Path

import cv2
from docx import Document
from PIL import Image, ImageDraw, ImageFont
from pptx import Presentation

MARKER = "PERCEPTION-EXPERIMENT-4-1-VERIFIED"


def make_pdf(path: Path) -> None:
    """One page with one line of real text, so that a reader has something to extract."""
    content = f"BT /F1 14 Tf 72 720 Td (Experiment 4-1 PDF {MARKER}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R"
        " /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    body = "%PDF-1.4\n"
    index = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, text in enumerate(objects, start=1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{text}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    path.write_bytes((body + index + trailer).encode("ascii"))


def make_docx(path: Path) -> None:
    document = Document()
    document.add_paragraph(f"Experiment 4-1 DOCX {MARKER}")
    document.save(str(path))


def make_pptx(path: Path) -> None:
    deck = Presentation()
    title_only = deck.slide_layouts[5]
    deck.slides.add_slide(title_only).shapes.title.text = f"Experiment 4-1 PPTX {MARKER}"
    deck.save(str(path))


def make_image(path: Path) -> None:
    image = Image.new("RGB", (960, 240), "white")
    font = ImageFont.load_default(size=48)
    ImageDraw.Draw(image).multiline_text(
        (40, 50), "EXPERIMENT 4-1\nPERCEPTION TOOLS VERIFIED", "black", font, spacing=24
    )
    image.save(path)


def make_video(path: Path, still: Path) -> None:
    frame = cv2.imread(str(still))
    height, width, _ = frame.shape
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 3, (width, height))
    for _ in range(5):
        video.write(frame)
    video.release()


def make_speech(path: Path) -> None:
    """Without espeak-ng it is a plain tone, which leaves the transcription unmet."""
    if shutil.which("espeak-ng"):
        subprocess.run(["espeak-ng", "-w", str(path), "This is experiment four one."], check=True)
        return
    print("espeak-ng is missing, so the audio holds no speech", file=sys.stderr)
    rate = 16000
    samples = [int(8000 * math.sin(2 * math.pi * 440 * tick / rate)) for tick in range(rate)]
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, rate, 0, "NONE", ""))
        audio.writeframes(struct.pack(f"<{len(samples)}h", *samples))


def main() -> None:
    fixtures = Path(sys.argv[1])
    for folder in ("documents", "media", "downloads"):
        (fixtures / folder).mkdir(parents=True, exist_ok=True)
    make_pdf(fixtures / "documents/sample.pdf")
    make_docx(fixtures / "documents/sample.docx")
    make_pptx(fixtures / "documents/sample.pptx")
    make_image(fixtures / "media/ocr-source.png")
    make_video(fixtures / "media/visual-marker.mp4", fixtures / "media/ocr-source.png")
    make_speech(fixtures / "media/spoken-marker.wav")


if __name__ == "__main__":
    main()
