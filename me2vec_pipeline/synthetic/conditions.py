"""The illnesses of the synthetic population. Rates are plausible, not estimates from any study."""

from dataclasses import dataclass

PRIMARY_CARE, HOSPITAL = "Primary care", "Hospital medicine"
# Conditions that share a trait occur together.
TRAITS = ("metabolic", "vascular", "airway", "mood", "wear", "none")


@dataclass(frozen=True)
class Condition:
    name: str
    specialty: str
    trait: str
    prevalence: float  # at the age of 60
    ageing: float  # change in log-odds over 20 years
    visits_a_year: float
    referral: float  # the chance of being under a specialist
    admissions_a_year: float
    codes: str  # ICD-10-CM, HCPCS and drug entries, separated by ';', kinds by '|'


# fmt: off
CHRONIC = (
    Condition("routine care", PRIMARY_CARE, "none", 0.97, 0.3, 1.3, 0.0, 0.012,
              "Z00.00 general adult examination; Z23 immunization; Z12.11 colon cancer screening; J06.9 upper respiratory infection; R05 cough; R51 headache; N39.0 urinary tract infection"
              "|36415 blood draw; 85025 blood count with differential; 80053 metabolic panel; 90686 influenza vaccine; 81003 urinalysis|amoxicillin; ibuprofen; azithromycin"),
    Condition("hypertension", "Cardiology", "vascular", 0.42, 0.9, 1.0, 0.15, 0.008,
              "I10 essential hypertension; I11.9 hypertensive heart disease|93000 electrocardiogram; 80048 basic metabolic panel|lisinopril; amlodipine; hydrochlorothiazide; losartan"),
    Condition("lipid disorder", "Cardiology", "metabolic", 0.35, 0.5, 0.6, 0.05, 0.0,
              "E78.5 hyperlipidemia; E78.2 mixed hyperlipidemia; E66.9 obesity|80061 lipid panel; 36415 blood draw|atorvastatin; simvastatin; rosuvastatin"),
    Condition("diabetes", "Endocrinology", "metabolic", 0.17, 0.5, 1.8, 0.4, 0.03,
              "E11.9 type 2 diabetes; E11.65 type 2 diabetes with hyperglycemia; E11.40 type 2 diabetes with neuropathy|83036 glycated hemoglobin; 82043 urine albumin|metformin; glipizide; insulin glargine"),
    Condition("thyroid disorder", "Endocrinology", "none", 0.10, 0.3, 0.8, 0.3, 0.0,
              "E03.9 hypothyroidism; E04.1 thyroid nodule; R53.83 fatigue|84443 thyroid stimulating hormone; 76536 neck ultrasound|levothyroxine"),
    Condition("coronary disease", "Cardiology", "vascular", 0.10, 1.1, 1.6, 0.8, 0.11,
              "I25.10 coronary atherosclerosis; I20.9 angina; R07.9 chest pain|93015 cardiac stress test; 93458 heart catheterization; 93000 electrocardiogram|clopidogrel; metoprolol; nitroglycerin; atorvastatin"),
    Condition("heart failure", "Cardiology", "vascular", 0.045, 1.3, 2.6, 0.85, 0.36,
              "I50.9 heart failure; I50.22 chronic systolic heart failure; R06.02 shortness of breath; R60.0 edema|93306 echocardiogram; 83880 natriuretic peptide|furosemide; carvedilol; spironolactone"),
    Condition("arrhythmia", "Cardiology", "vascular", 0.05, 1.3, 1.6, 0.8, 0.09,
              "I48.91 atrial fibrillation; R00.2 palpitations; Z79.01 long-term anticoagulant use|93224 Holter monitoring; 85610 prothrombin time|warfarin; apixaban; diltiazem"),
    Condition("kidney disease", "Nephrology", "metabolic", 0.07, 1.2, 1.8, 0.65, 0.15,
              "N18.3 chronic kidney disease stage 3; N18.4 chronic kidney disease stage 4; D63.1 anemia of kidney disease|82565 creatinine; 83970 parathyroid hormone; 76770 kidney ultrasound|sevelamer; calcitriol; furosemide"),
    Condition("obstructive lung disease", "Pulmonology", "airway", 0.07, 0.8, 2.0, 0.6, 0.22,
              "J44.9 chronic obstructive lung disease; J44.1 obstructive lung disease flare; R06.02 shortness of breath; J18.9 pneumonia|94060 spirometry with bronchodilator; 71046 chest x-ray|tiotropium; albuterol; prednisone"),
    Condition("asthma", "Pulmonology", "airway", 0.08, -0.1, 1.0, 0.3, 0.02,
              "J45.909 asthma; J30.9 allergic rhinitis; J01.90 acute sinusitis|94010 spirometry; 95004 allergy skin test|albuterol; fluticasone; montelukast"),
    Condition("depression", "Psychiatry", "mood", 0.15, -0.2, 2.0, 0.4, 0.02,
              "F32.9 depressive episode; F41.1 generalized anxiety; G47.00 insomnia; R53.83 fatigue|90834 psychotherapy; 90791 psychiatric evaluation|sertraline; escitalopram; bupropion"),
    Condition("migraine", "Neurology", "mood", 0.06, -0.5, 1.0, 0.45, 0.0,
              "G43.909 migraine; R51 headache; R42 dizziness|70551 brain magnetic resonance imaging|sumatriptan; topiramate"),
    Condition("dementia", "Neurology", "vascular", 0.012, 2.4, 1.6, 0.6, 0.18,
              "G30.9 Alzheimer disease; F03.90 dementia; R41.3 memory loss; R63.4 weight loss|96116 cognitive examination; 70450 head computed tomography|donepezil; memantine"),
    Condition("osteoarthritis", "Orthopedics", "wear", 0.20, 0.9, 1.1, 0.5, 0.03,
              "M17.11 knee osteoarthritis; M16.9 hip osteoarthritis; M25.561 knee pain|20610 joint injection; 73562 knee x-ray; 97110 therapeutic exercise|meloxicam; tramadol"),
    Condition("back pain", "Orthopedics", "wear", 0.18, 0.1, 1.0, 0.35, 0.01,
              "M54.5 low back pain; M51.36 lumbar disc degeneration|72148 lumbar magnetic resonance imaging; 97110 therapeutic exercise|cyclobenzaprine; gabapentin; ibuprofen"),
    Condition("rheumatoid arthritis", "Rheumatology", "wear", 0.025, 0.4, 2.2, 0.9, 0.03,
              "M06.9 rheumatoid arthritis; M25.50 joint pain; R53.83 fatigue|86140 C-reactive protein; 85025 blood count with differential|methotrexate; hydroxychloroquine; prednisone"),
    Condition("digestive disorder", "Gastroenterology", "mood", 0.18, 0.3, 0.8, 0.4, 0.02,
              "K21.9 gastroesophageal reflux; K58.9 irritable bowel; R10.9 abdominal pain; R63.4 weight loss|43239 upper endoscopy with biopsy; 45378 colonoscopy|omeprazole; pantoprazole"),
    Condition("skin disorder", "Dermatology", "none", 0.14, 0.4, 0.7, 0.8, 0.0,
              "L57.0 actinic keratosis; L30.9 dermatitis; L40.0 psoriasis|17000 skin lesion destruction; 11102 skin biopsy|triamcinolone; clobetasol"),
    Condition("eye disease", "Ophthalmology", "metabolic", 0.14, 1.3, 0.9, 0.97, 0.0,
              "H25.13 cataract; H40.9 glaucoma|92014 eye examination; 92083 visual field test; 66984 cataract surgery|latanoprost; timolol"),
    Condition("urinary disorder", "Urology", "none", 0.09, 0.9, 0.8, 0.6, 0.015,
              "N32.81 overactive bladder; N20.0 kidney stone; R31.9 hematuria|52000 cystoscopy; 81003 urinalysis|tamsulosin; oxybutynin"),
    Condition("anemia", "Hematology and oncology", "none", 0.06, 0.6, 1.0, 0.35, 0.04,
              "D64.9 anemia; D50.9 iron deficiency anemia; R53.83 fatigue|85025 blood count with differential; 82728 ferritin|ferrous sulfate; cyanocobalamin"),
    Condition("solid tumour", "Hematology and oncology", "airway", 0.03, 0.9, 3.2, 0.97, 0.25,
              "C34.90 lung cancer; C18.9 colon cancer; Z51.11 chemotherapy session; R59.0 enlarged lymph nodes|96413 chemotherapy infusion; 71260 chest computed tomography; 85025 blood count with differential|ondansetron; dexamethasone"),
)

# Most people with these signs never get leukemia, and some who do never show them.
BLOOD_SIGNS = Condition(
    "blood count abnormality", "Hematology and oncology", "none", 0.14, 0.4, 1.3, 0.15, 0.0,
    "R53.83 fatigue; D72.829 raised white cell count; D72.820 lymphocytosis; R59.0 enlarged lymph nodes; J01.90 acute sinusitis; D69.6 low platelets; R61 night sweats; R16.1 enlarged spleen"
    "|85025 blood count with differential; 83615 lactate dehydrogenase; 85060 blood smear|amoxicillin",
)
LEUKEMIA = Condition(
    "chronic lymphocytic leukemia", "Hematology and oncology", "none", 0.045, 0.7, 4.0, 0.97, 0.12,
    "C91.10 chronic lymphocytic leukemia; D72.820 lymphocytosis"
    "|88184 flow cytometry; 85025 blood count with differential; 38222 bone marrow biopsy|ibrutinib; rituximab; allopurinol",
)
HOSPITAL_STAY = Condition(
    "hospital stay", HOSPITAL, "none", 0.0, 0.0, 0.0, 1.0, 0.0,
    "E86.0 dehydration; E87.6 low potassium; J18.9 pneumonia; N39.0 urinary tract infection"
    "|99232 hospital visit; 99223 hospital admission; 99238 hospital discharge; 71046 chest x-ray; 80048 basic metabolic panel|heparin; ceftriaxone",
)
COMPLICATION = Condition(
    "hospital complication", HOSPITAL, "none", 0.0, 0.0, 0.0, 1.0, 0.0,
    "N17.9 acute kidney failure; A41.9 sepsis; J96.01 acute respiratory failure; R41.0 confusion; E43 severe malnutrition"
    "|99291 critical care; 36430 blood transfusion|vancomycin; norepinephrine",
)
OFFICE_VISIT = Condition(
    "office visit", PRIMARY_CARE, "none", 0.0, 0.0, 0.0, 0.0, 0.0,
    "|99213 office visit, low complexity; 99214 office visit, moderate complexity; 99212 office visit, brief; 99215 office visit, high complexity|",
)
# fmt: on

CONDITIONS = (*CHRONIC, BLOOD_SIGNS, LEUKEMIA, HOSPITAL_STAY, COMPLICATION, OFFICE_VISIT)
SPECIALTIES = tuple(dict.fromkeys(condition.specialty for condition in CONDITIONS))
