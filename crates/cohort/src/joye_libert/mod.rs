//! Threshold Joye-Libert. Block `b` of a member's upload is `(1 + xN) * H_b^key`, and the keys cancel.

mod commitments;
mod group;
mod integers;
mod keys;
mod packing;
mod stand_in;

use std::iter;

use crypto_bigint::{BoxedUint, Resize};
use heli_api::proto::Stage;
use heli_crypto::Canonical;
use heli_group::Scalar;
use heli_task::Modulus;
use heli_vector::Keystream;
use zeroize::Zeroizing;

use self::commitments::Commitments;
use self::group::{Element, Group, encode, product_of_powers_vartime};
use self::integers::{Interpolation, Sharing};
use crate::kdf::derive;
use crate::peers::ENVELOPE_OVERHEAD;
use crate::saved::Peers;
use crate::shape::{Shape, bits};
use crate::{Lengths, Unopened};

pub(crate) struct JoyeLibert {
    shape: Shape,
    group: Group,
    sharing: Sharing,
    commitments: Commitments,
    /// Of a key with its offset.
    key_bits: u32,
    words_per_block: usize,
}

/// What the aggregator has gathered.
#[derive(Default)]
pub(crate) struct Product {
    uploads: Vec<Element>,
    /// As many as the threshold, with their positions.
    stand_ins: Vec<(usize, Vec<u8>)>,
}

impl JoyeLibert {
    pub(crate) fn new(shape: Shape, modulus: &Modulus) -> Self {
        let group = Group::new(modulus);
        let key_bits = 2 * group.bits() + bits(shape.members as u64) as u32 + 1;
        let sharing = Sharing::new(shape.members, shape.threshold, key_bits);
        Self {
            shape,
            words_per_block: (group.bits() as usize - 1) / shape.width,
            commitments: Commitments::new(&group.n, sharing.share_len()),
            group,
            sharing,
            key_bits,
        }
    }

    pub(crate) fn lengths(&self, stage: Stage, common: Lengths, has_dropouts: bool) -> Lengths {
        let bulk = self.block_count() * self.group.element_len();
        let (envelope, proof) = if self.shape.has_checks {
            (self.key_format().envelope_len(), self.proof_len())
        } else {
            (self.sharing.share_len() + ENVELOPE_OVERHEAD, 0)
        };
        match stage {
            Stage::Share => Lengths { envelope, ..Lengths::default() },
            Stage::Upload => Lengths { bulk, ..common },
            Stage::Reveal if has_dropouts => Lengths { body: common.body + proof, bulk, ..common },
            _ => common,
        }
    }

    /// `H_b^key` for every block. It depends on the round's number, and not on its name or its values.
    pub(crate) fn masks(&self, peers: &Peers) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(self.powers(&self.key(peers), self.key_bits))
    }

    /// The blind is uniform modulo `N`. Adding a bounded one to each word would not hide that word.
    pub(crate) fn upload(
        &self,
        peers: &Peers,
        seed: &Scalar,
        words: &[u64],
        prepared: Option<&[u8]>,
    ) -> Vec<u8> {
        let group = &self.group;
        let mut blinds = blinds(seed);
        let masks =
            prepared.map_or_else(|| self.masks(peers), |masks| Zeroizing::new(masks.into()));
        let encrypt = |(words, mask)| {
            let mut packed = Zeroizing::new(vec![0; group.bits() as usize / 8]);
            packing::pack(words, self.shape.width, &mut packed);
            let packed = Zeroizing::new(BoxedUint::from_le_slice_truncated(&packed, group.bits()));
            let blinded = packed.add_mod(&group.random_plaintext(&mut blinds), group.n.as_nz_ref());
            encode(&(group.embed(&blinded) * group.decode(mask)))
        };
        iter::zip(words.chunks(self.words_per_block), masks.chunks(group.element_len()))
            .flat_map(encrypt)
            .collect()
    }

    pub(crate) fn multiply(&self, product: &mut Product, upload: &[u8]) {
        let blocks = upload.chunks(self.group.element_len()).map(|block| self.group.decode(block));
        if product.uploads.is_empty() {
            product.uploads.extend(blocks)
        } else {
            iter::zip(&mut product.uploads, blocks).for_each(|(product, block)| *product *= block)
        }
    }

    pub(crate) fn keep(&self, product: &mut Product, position: usize, stand_in: Vec<u8>) {
        if !stand_in.is_empty() && product.stand_ins.len() < self.shape.threshold {
            product.stand_ins.push((position, stand_in));
        }
    }

    pub(crate) fn open(&self, product: Product, seeds: &[Scalar]) -> Result<Vec<u64>, Unopened> {
        let group = &self.group;
        let n = self.group.n.as_nz_ref();
        let Interpolation { weights, scale } = match &product.stand_ins[..] {
            [] => Interpolation { weights: Vec::new(), scale: BoxedUint::one() },
            stand_ins => self
                .sharing
                .interpolation(&Vec::from_iter(stand_ins.iter().map(|(holder, _)| *holder))),
        };
        // Each block is squared below, since a stand-in's proof does not fix its sign.
        let scale_modulo_n = scale.rem_vartime(n);
        let twice = scale_modulo_n.add_mod(&scale_modulo_n, n);
        let unscale = twice.invert_odd_mod_vartime(&group.n).expect("N has no small factor");
        let offsets = self
            .offset()
            .resize(self.key_bits + 64)
            .wrapping_mul(BoxedUint::from(self.shape.members as u64));
        let mut blinds = Vec::from_iter(seeds.iter().map(blinds));
        let mut totals = Vec::new();
        for (block, (uploads, base)) in iter::zip(product.uploads, self.bases()).enumerate() {
            let mut terms = [vec![(uploads, &scale)], vec![(base.pow(&offsets), &scale)]];
            for ((_, stand_in), (weight, is_negative)) in iter::zip(&product.stand_ins, &weights) {
                let element =
                    group.decode(&stand_in[block * group.element_len()..][..group.element_len()]);
                terms[usize::from(*is_negative)].push((element, weight));
            }
            let [above, below] = terms.map(|terms| product_of_powers_vartime(&terms));
            let below = below.invert_vartime().into_option().ok_or(Unopened::Spoiled)?;
            let scaled =
                group.extract_vartime(&(above * below).square()).ok_or(Unopened::Spoiled)?;
            let unblind = |sum: BoxedUint, blinds| sum.sub_mod(&group.random_plaintext(blinds), n);
            let packed = blinds.iter_mut().fold(scaled.mul_mod(&unscale, n), unblind).to_le_bytes();
            totals.extend(
                (0..self.words_per_block)
                    .map(|index| packing::unpack(&packed, self.shape.width, index)),
            );
        }
        totals.truncate(self.shape.words);
        Ok(totals)
    }

    fn powers(&self, exponent: &BoxedUint, bits: u32) -> Vec<u8> {
        self.bases().flat_map(|base| encode(&base.pow_bounded_exp(exponent, bits))).collect()
    }

    fn bases(&self) -> impl Iterator<Item = Element> {
        let seed =
            Canonical::new("joye-libert bases").bytes(self.shape.roster).number(self.shape.number);
        let mut stream = Keystream::new(&seed.digest().0);
        (0..self.block_count()).map(move |_| self.group.random_element(&mut stream))
    }

    fn block_count(&self) -> usize {
        self.shape.words.div_ceil(self.words_per_block)
    }
}

fn blinds(seed: &Scalar) -> Keystream {
    Keystream::new(&derive(Canonical::new("blind").bytes(seed.as_bytes())))
}
