//! Tells an instruction's ids from its literals, where the grammar table alone cannot.

use kernpak_image::internals::Raw;
use spirv::{Decoration, MemoryAccess, Op};

/// What the rest of a module says about an instruction.
pub(super) struct Context<'a> {
    /// The set that an extended instruction is from.
    pub(super) set: &'a str,
    /// The length of a switch's literals.
    pub(super) case_words: usize,
}

/// The indices of the ids that an instruction uses, and of its result; or why they are not known.
pub(super) fn ids(
    op: Op,
    words: &[u32],
    context: &Context<'_>,
) -> Result<(Vec<usize>, Option<usize>), String> {
    let mut cursor = Cursor { words, at: 0, uses: Vec::new(), result_at: None };
    cursor.instruction(op, Raw::pattern(op as u32).unwrap_or("."), context)?;
    if cursor.at != words.len() {
        return Err(format!("found {} operand words, wanted {}", words.len(), cursor.at));
    }
    Ok((cursor.uses, cursor.result_at))
}

struct Cursor<'a> {
    words: &'a [u32],
    /// Past the end if operands are missing.
    at: usize,
    uses: Vec<usize>,
    result_at: Option<usize>,
}

impl Cursor<'_> {
    fn left(&self) -> usize {
        self.words.len().saturating_sub(self.at)
    }

    fn ids(&mut self, count: usize) {
        self.uses.extend(self.at..self.at + count);
        self.at += count;
    }

    fn all_ids(&mut self) {
        self.ids(self.left());
    }

    fn instruction(&mut self, op: Op, pattern: &str, context: &Context<'_>) -> Result<(), String> {
        for letter in pattern.bytes() {
            match letter {
                b't' | b'i' => self.ids(1),
                b'r' => (self.result_at, self.at) = (Some(self.at), self.at + 1),
                b'*' => self.all_ids(),
                b's' => self.at += Raw::string_words(self.words.get(self.at..).unwrap_or_default()),
                b'.' if self.left() > 0 => self.tail(op, pattern.ends_with("l."), context)?,
                b'.' => {}
                _ => self.at += 1,
            }
        }
        Ok(())
    }

    /// The optional operands. `is_selected` says that the word before them gives their meaning.
    #[rustfmt::skip]
    fn tail(&mut self, op: Op, is_selected: bool, context: &Context<'_>) -> Result<(), String> {
        use Op::*;
        let selector = self.at.checked_sub(1).map_or(0, |at| self.words[at]);
        match op {
            Decorate if decoration_takes_ids(selector) => self.all_ids(),
            DecorateId | ExecutionModeId => self.all_ids(),
            Constant | SpecConstant | CompositeExtract | CompositeInsert | VectorShuffle | TypeImage | TypeFloat
            | BranchConditional | LoopMerge | LoopControlINTEL | ExecutionMode
            | Decorate | MemberDecorate | DecorateString | MemberDecorateString
            | SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat | RawAccessChainNV
            | CooperativeMatrixMulAddKHR | CooperativeVectorMatrixMulNV | CooperativeVectorMatrixMulAddNV
            | SubgroupMatrixMultiplyAccumulateINTEL => self.at = self.words.len(),
            Load | Store | CopyMemory | CopyMemorySized | CooperativeMatrixLoadNV | CooperativeMatrixStoreNV
            | CooperativeVectorLoadNV | CooperativeVectorStoreNV => self.memory_operands()?,
            CooperativeMatrixLoadKHR | CooperativeMatrixStoreKHR => {
                // The stride.
                self.ids(1);
                self.memory_operands()?;
            }
            CooperativeMatrixLoadTensorNV | CooperativeMatrixStoreTensorNV => {
                self.memory_arguments(selector)?;
                self.at += 1;
                self.all_ids();
            }
            // A mask, all of whose arguments are ids.
            _ if is_image_access(op) => {
                self.at += usize::from(!is_selected);
                self.all_ids();
            }
            Switch => while self.left() > 0 {
                self.at += context.case_words;
                self.ids(1);
            },
            GroupMemberDecorate => while self.left() > 0 {
                self.ids(1);
                self.at += 1;
            },
            ExtInst => self.extended(selector, context.set)?,
            SpecConstantOp => {
                let inner = Op::from_u32(selector).filter(|&inner| inner != SpecConstantOp);
                let pattern = Raw::pattern(selector).and_then(|pattern| pattern.strip_prefix("tr"));
                let (inner, pattern) = inner.zip(pattern).ok_or(format!("it embeds opcode {selector}"))?;
                self.instruction(inner, pattern, context)?;
            }
            _ => return Err("it is not known which of its optional operands are ids".into()),
        }
        Ok(())
    }

    /// A copy has one mask for its target and may have another for its source.
    fn memory_operands(&mut self) -> Result<(), String> {
        while let Some(&mask) = self.words.get(self.at) {
            self.at += 1;
            self.memory_arguments(mask)?;
        }
        Ok(())
    }

    fn memory_arguments(&mut self, mask: u32) -> Result<(), String> {
        let mask =
            MemoryAccess::from_bits(mask).ok_or(format!("its memory operands {mask:#x} are not known"))?;
        let plain = MemoryAccess::VOLATILE | MemoryAccess::NONTEMPORAL | MemoryAccess::NON_PRIVATE_POINTER;
        // The one literal has the lowest bit that takes an argument.
        self.at += usize::from(mask.contains(MemoryAccess::ALIGNED));
        self.ids((mask - plain - MemoryAccess::ALIGNED).bits().count_ones() as usize);
        Ok(())
    }

    fn extended(&mut self, number: u32, set: &str) -> Result<(), String> {
        match set {
            // The vector loads end in a width, and the `vstore_half*_r` in a rounding mode.
            "OpenCL.std" if matches!(number, 171 | 174 | 176 | 178 | 179 | 181) => {
                self.ids(self.left() - 1);
                self.at += 1;
            }
            "OpenCL.std" | "GLSL.std.450" => self.all_ids(),
            _ if set.starts_with("NonSemantic.") || set.starts_with("SPV_AMD_") => self.all_ids(),
            _ if set.starts_with(kernpak_package::micro::SYMBOL_PREFIX) => self.all_ids(),
            _ => return Err(format!("the operands of the instruction set `{set}` are not known")),
        }
        Ok(())
    }
}

fn is_image_access(op: Op) -> bool {
    let within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(op as u32));
    within(Op::ImageSampleImplicitLod, Op::ImageWrite)
        || within(Op::ImageSparseSampleImplicitLod, Op::ImageSparseDrefGather)
        || matches!(op, Op::ImageSparseRead | Op::ImageSampleFootprintNV)
}

/// These belong in `OpDecorateId`, but producers have written them with `OpDecorate`.
fn decoration_takes_ids(decoration: u32) -> bool {
    use Decoration::*;
    matches!(
        Decoration::from_u32(decoration),
        Some(UniformId | AlignmentId | MaxByteOffsetId | CounterBuffer | AliasScopeINTEL | NoAliasINTEL)
    )
}
