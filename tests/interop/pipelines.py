"""Tiny diffusers pipelines of the real structure, and the training step of diffusers' examples on them."""

import math

import diffusers
import numpy as np
import torch
from diffusers.pipelines.flux.pipeline_flux import calculate_shift
from diffusers.training_utils import compute_snr
from PIL import Image
from tiny_pipelines import config_of, pipeline_of

MASK = 0xFFFFFFFF
T5_LENGTH = 150  # past the distance from which all share a bucket
SIDE = 32


def draw(key, counter):
    """hone's random bits, as base/random.h has them."""
    x = (key + (counter + 1) * 0x9E3779B9) & MASK
    x = ((x ^ (x >> 16)) * 0x7FEB352D) & MASK
    x = ((x ^ (x >> 15)) * 0x846CA68B) & MASK
    return x ^ (x >> 16)


def key_of(purpose, *counters, seed=42):
    key = 0
    for counter in [*purpose.encode(), seed, *counters]:
        key = draw(key, counter)
    return key


def uniform(bits):
    return ((bits >> 9) + 0.5) / 2**23


def normal_pair(key, channels, height, width):
    bits = draw(key, np.arange(2 * channels * height * width, dtype=np.uint64))
    radius, angle = np.sqrt(-2 * np.log(uniform(bits[::2]))), 2 * np.pi * uniform(bits[1::2])
    return [
        torch.from_numpy(radius * wave(angle)).float().reshape(1, height, width, channels).permute(0, 3, 1, 2)
        for wave in (np.cos, np.sin)
    ]


def randomised(model):
    """No norm stays at one and no bias at zero, and signals keep their size."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.dim() == 1 and name.endswith("weight")
            deviation = 0.2 if parameter.dim() == 1 else parameter[0].numel() ** -0.5
            parameter.copy_(is_gain + deviation * torch.randn_like(parameter))
    return model.eval().requires_grad_(False)


def make_pipeline(kind, **scheduler):
    torch.manual_seed(0)
    config = config_of(kind)
    pipeline = pipeline_of(config | {"scheduler": config["scheduler"] | scheduler})
    for network in (pipeline.vae, pipeline.text_encoder, pipeline.text_encoder_2, denoiser_of(pipeline)):
        randomised(network)
    return pipeline


def is_flux(pipeline):
    return isinstance(pipeline, diffusers.FluxPipeline)


def denoiser_of(pipeline):
    return pipeline.transformer if is_flux(pipeline) else pipeline.unet


def encoded_caption(pipeline, caption):
    if is_flux(pipeline):
        return pipeline.encode_prompt(caption, max_sequence_length=T5_LENGTH)[:2]
    return pipeline.encode_prompt(caption, do_classifier_free_guidance=False)[::2]


def corner_of(row):
    return [(scaled - kept) // 2 for scaled, kept in zip(row["scaled"], row["bucket"], strict=True)]


def encoded_picture(pipeline, row):
    """`row` is as `hone inspect` shows it."""
    (left, top), (width, height) = corner_of(row), row["bucket"]
    scaled = Image.open(row["place"]).resize(row["scaled"], Image.Resampling.LANCZOS)
    pixels = torch.tensor(np.array(scaled.crop((left, top, left + width, top + height)))) / 127.5 - 1
    return pipeline.vae.encode(pixels.permute(2, 0, 1)[None]).latent_dist


def sdxl_loss(pipeline, row, latent, noise, place, text, pooled, snr_gamma=None):
    scheduler = diffusers.DDPMScheduler.from_config(pipeline.scheduler.config)
    timestep = torch.tensor([place])
    sizes = torch.tensor([[*row["size"][::-1], *corner_of(row)[::-1], *row["bucket"][::-1]]])
    more = {"text_embeds": pooled, "time_ids": sizes}
    prediction = pipeline.unet(
        scheduler.add_noise(latent, noise, timestep), timestep, text, added_cond_kwargs=more
    ).sample
    is_velocity = scheduler.config.prediction_type == "v_prediction"
    target = scheduler.get_velocity(latent, noise, timestep) if is_velocity else noise
    snr = compute_snr(scheduler, timestep).item()
    return (min(snr, snr_gamma) / (snr + is_velocity) if snr_gamma else 1) * (
        prediction - target
    ).square().mean()


def flux_loss(pipeline, _row, latent, noise, place, text, pooled, timestep_shift=None, guidance_scale=3.5):
    latent, noise, (height, width) = (
        *(pipeline._pack_latents(x, *x.shape) for x in (latent, noise)),
        latent.shape[2:],
    )
    mu = math.log(timestep_shift) if timestep_shift else calculate_shift(latent.shape[1])
    sigma = pipeline.scheduler.time_shift(mu, 1.0, torch.tensor([(place + 1) / 1000]))
    prediction = pipeline.transformer(
        (1 - sigma) * latent + sigma * noise,
        text,
        pooled,
        sigma,
        pipeline._prepare_latent_image_ids(1, height // 2, width // 2, "cpu", torch.float32),
        torch.zeros(text.shape[1], 3),
        torch.tensor([guidance_scale]),
    ).sample
    return (prediction - (noise - latent)).square().mean()


def mean_loss(pipeline, rows, key, **options):
    """With the timesteps and the noise that hone draws from a step's key."""
    total = 0
    for number, row in enumerate(rows):
        own, moments, vae = draw(draw(key, 0), number), encoded_picture(pipeline, row), pipeline.vae.config
        within, noise = normal_pair(draw(own, 1), *moments.mean.shape[1:])
        latent = (moments.mean + within * moments.std - (vae.shift_factor or 0)) * vae.scaling_factor
        place, texts = int(1000 * uniform(draw(own, 0))), encoded_caption(pipeline, row["caption"])
        total += (flux_loss if is_flux(pipeline) else sdxl_loss)(
            pipeline, row, latent, noise, place, *texts, **options
        )
    return total / len(rows)


def drawn(pipeline, prompt, width, height, **options):
    """From the noise that `hone generate` starts with."""
    noise, _ = normal_pair(key_of("picture"), pipeline.vae.config.latent_channels, height // 2, width // 2)
    latents = pipeline._pack_latents(noise.contiguous(), *noise.shape) if is_flux(pipeline) else noise
    return pipeline(prompt, width=width, height=height, latents=latents, **options).images[0]
